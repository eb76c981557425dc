package deploy

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"skerry/manifests"
)

// state is what became of a file.
type state string

const (
	applying state = "Applying"
	applied  state = "Applied"
	failed   state = "Failed"
	skipped  state = "Skipped"
	// orphaned is a file that is gone. Its objects stay.
	orphaned state = "Orphaned"
)

// addon is the object of manifests/crd/addon.yaml.
type addon struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              addonSpec   `json:"spec"`
	Status            addonStatus `json:"status"`
}

type addonSpec struct {
	Source   string           `json:"source"`
	Server   string           `json:"server"`
	Checksum string           `json:"checksum"`
	Modified metav1.MicroTime `json:"modified,omitzero"`
}

type addonStatus struct {
	State   state                     `json:"state"`
	Message string                    `json:"message,omitempty"`
	Kinds   []metav1.GroupVersionKind `json:"kinds,omitempty"`
}

func addonKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: "skerry.io", Version: "v1", Kind: "Addon"}
}

func newAddon(name string) *addon {
	a := &addon{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceSystem}}
	a.SetGroupVersionKind(addonKind())
	return a
}

// records is the Addons and their Events.
type records struct {
	dynamic dynamic.Interface
	kube    kubernetes.Interface
	server  string
}

func (r records) client() dynamic.ResourceInterface {
	return r.dynamic.Resource(addonKind().GroupVersion().WithResource("addons")).Namespace(metav1.NamespaceSystem)
}

func (r records) define(ctx context.Context) error {
	crds := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	_, err := r.dynamic.Resource(crds).Patch(ctx, "addons."+addonKind().Group, types.ApplyPatchType, []byte(manifests.AddonCRD), metav1.PatchOptions{FieldManager: "skerry", Force: new(true)})
	return err
}

func (r records) list(ctx context.Context) (map[string]*addon, error) {
	list, err := r.client().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	all := map[string]*addon{}
	for _, item := range list.Items {
		all[item.GetName()] = &addon{}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, all[item.GetName()]); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// save fails if another server has written the Addon since it was read.
func (r records) save(ctx context.Context, a *addon) error {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(a)
	if err != nil {
		return err
	}
	object := &unstructured.Unstructured{Object: fields}
	if a.ResourceVersion == "" {
		object, err = r.client().Create(ctx, object, metav1.CreateOptions{})
	} else {
		object, err = r.client().Update(ctx, object, metav1.UpdateOptions{})
	}
	if err == nil {
		a.ResourceVersion, a.UID = object.GetResourceVersion(), object.GetUID()
	}
	return err
}

// reopen has the Addon's server apply its file again.
func (r records) reopen(ctx context.Context, name string) error {
	_, err := r.client().Patch(ctx, name, types.MergePatchType, fmt.Appendf(nil, `{"status":{"state":%q}}`, applying), metav1.PatchOptions{})
	return err
}

func (r records) remove(ctx context.Context, name string) error {
	if err := r.client().Delete(ctx, name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// tell records an Event. One that is lost does no harm: the Addon and the log say the same.
func (r records) tell(ctx context.Context, a *addon, eventType, reason, message string) {
	now := metav1.Now()
	_, _ = r.kube.CoreV1().Events(a.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", a.Name, time.Now().UnixNano())},
		InvolvedObject: corev1.ObjectReference{APIVersion: a.APIVersion, Kind: a.Kind, Namespace: a.Namespace, Name: a.Name, UID: a.UID},
		Type:           eventType, Reason: reason, Message: message, Count: 1, FirstTimestamp: now, LastTimestamp: now,
		Source: corev1.EventSource{Component: "skerry", Host: r.server},
	}, metav1.CreateOptions{})
}
