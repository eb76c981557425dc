// Package builtin applies the manifests that are embedded in the binary.
package builtin

import (
	"context"
	"fmt"
	"io/fs"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"skerry/manifests"
)

// Apply creates or updates the object in each file.
func Apply(ctx context.Context, cfg *rest.Config) error {
	client, err := dynamic.NewForConfig(cfg)
	if err != nil {
		return err
	}
	names, err := fs.Glob(manifests.Files, "*.yaml")
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := apply(ctx, client, name); err != nil {
			return fmt.Errorf("applying the built-in manifest %s: %w", name, err)
		}
	}
	return nil
}

func apply(ctx context.Context, client dynamic.Interface, name string) error {
	data, err := manifests.Files.ReadFile(name)
	if err != nil {
		return err
	}
	var object unstructured.Unstructured
	if err := yaml.Unmarshal(data, &object); err != nil {
		return err
	}
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	_, err = client.Resource(resource).Namespace(object.GetNamespace()).
		Apply(ctx, object.GetName(), &object, metav1.ApplyOptions{FieldManager: "skerry", Force: true})
	return err
}
