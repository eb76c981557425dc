// Package controllers is the child process that runs upstream's kube-controller-manager and
// kube-scheduler. They exit their process at will and cannot start twice in one, which the core,
// with etcd inside it, cannot afford.
package controllers

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/util/compatibility"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	managerapp "k8s.io/kubernetes/cmd/kube-controller-manager/app"

	"skerry/pkg/kube/upstream"
	"skerry/pkg/logging"
)

// Run runs both programs until ctx ends or one of them does. It calls ready once they have been
// set up and the default ServiceAccount exists.
func Run(ctx context.Context, c Config, logs *logging.Stream, ready func()) error {
	managerOpts, schedulerOpts, err := c.parse(compatibility.DefaultComponentGlobalsRegistry)
	if err != nil {
		return err
	}
	if err := upstream.Activate(compatibility.DefaultComponentGlobalsRegistry); err != nil {
		return err
	}
	logging.SetVerbosity(uint32(max(managerOpts.Logs.Verbosity, schedulerOpts.Logs.Verbosity)))
	rest.SetDefaultWarningHandler(rest.NoWarnings{})

	// Both are set up before either runs, because setting up writes to process-wide state.
	managerCtx := klog.NewContext(ctx, logs.Logr("controller-manager"))
	manager, err := managerOpts.Config(managerCtx, managerapp.KnownControllers(), managerapp.ControllersDisabledByDefault(), managerapp.ControllerAliases())
	if err != nil {
		return fmt.Errorf("setting up the controller manager: %w", err)
	}
	runScheduler, err := c.setUpScheduler(klog.NewContext(ctx, logs.Logr("scheduler")), schedulerOpts)
	if err != nil {
		return fmt.Errorf("setting up the scheduler: %w", err)
	}

	ended := make(chan error, 2)
	go func() {
		ended <- fmt.Errorf("the controller manager ended: %w", managerapp.Run(managerCtx, manager.Complete()))
	}()
	go func() { ended <- fmt.Errorf("the scheduler ended: %w", runScheduler()) }()
	go func() {
		if AwaitDefaultAccount(ctx, manager.Client) == nil {
			ready()
		}
	}()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return nil
	}
}

// AwaitDefaultAccount waits for the ServiceAccount without which no pod can be created.
func AwaitDefaultAccount(ctx context.Context, client kubernetes.Interface) error {
	return wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		_, err := client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err == nil, nil
	})
}
