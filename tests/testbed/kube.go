package testbed

import (
	"context"
	"fmt"
	"net/http"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// ConfigFrom returns a client config that reaches this host's API with any kubeconfig's credentials.
func (h *Host) ConfigFrom(kubeconfig []byte) *rest.Config {
	h.t.Helper()
	cfg, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	must(h.t, err)
	cfg.Host, cfg.Dial, cfg.QPS = h.URL(), h.Dial, -1
	cfg.Proxy = http.ProxyURL(nil)
	return cfg
}

// Config is the admin's client config.
func (h *Host) Config() *rest.Config {
	h.t.Helper()
	return h.ConfigFrom(h.Read(h.Kubeconfig))
}

// Client returns a client for a config.
func (h *Host) Client(cfg *rest.Config) kubernetes.Interface {
	h.t.Helper()
	client, err := kubernetes.NewForConfig(cfg)
	must(h.t, err)
	return client
}

// Kube is the admin's client.
func (h *Host) Kube() kubernetes.Interface {
	h.t.Helper()
	return h.Client(h.Config())
}

func (h *Host) try(what string, call func(context.Context) error) {
	h.t.Helper()
	Eventually(h.t, what+" on "+h.Label, func() error {
		ctx, cancel := context.WithTimeout(h.t.Context(), 10*time.Second)
		defer cancel()
		return call(ctx)
	})
}

func created(err error) error {
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// Put waits until this host takes a write, of a Secret with this name.
func (h *Host) Put(name string) {
	h.t.Helper()
	secrets := h.Kube().CoreV1().Secrets("default")
	h.try("a write succeeds", func(ctx context.Context) error {
		_, err := secrets.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: map[string]string{"value": "content of " + name}}, metav1.CreateOptions{})
		return created(err)
	})
}

// Has reports whether what Put wrote is there, and reads as it was written.
func (h *Host) Has(name string) (found bool) {
	h.t.Helper()
	secrets := h.Kube().CoreV1().Secrets("default")
	h.try("a read succeeds", func(ctx context.Context) error {
		secret, err := secrets.Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		found = err == nil && string(secret.Data["value"]) == "content of "+name
		return err
	})
	return found
}

// AwaitControllers creates a Deployment, and waits until the controllers have made its pod.
func (h *Host) AwaitControllers(name string) {
	h.t.Helper()
	client, labels := h.Kube(), map[string]string{"app": name}
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "x"}}}},
	}}
	h.try("a Deployment is created", func(ctx context.Context) error {
		_, err := client.AppsV1().Deployments("default").Create(ctx, deployment, metav1.CreateOptions{})
		return created(err)
	})
	h.try("the Deployment has a pod", func(ctx context.Context) error {
		pods, err := client.CoreV1().Pods("default").List(ctx, metav1.ListOptions{LabelSelector: "app=" + name})
		if err == nil && len(pods.Items) == 0 {
			return fmt.Errorf("%s has none", name)
		}
		return err
	})
}
