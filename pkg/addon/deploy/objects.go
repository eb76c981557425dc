package deploy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"

	"github.com/rancher/wrangler/v3/pkg/apply"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
)

// unlimited stands in for no limit, which wrangler does not have.
const unlimited = 1e6

// cluster writes a file's objects, with wrangler, which labels them as that file's.
type cluster struct {
	config    *rest.Config
	discovery discovery.DiscoveryInterface
}

// strict has the API refuse a misspelt field, as it does for kubectl.
type strict struct{ next http.RoundTripper }

func (s strict) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodPost || r.Method == http.MethodPatch {
		r = r.Clone(r.Context())
		query := r.URL.Query()
		query.Set("fieldValidation", metav1.FieldValidationStrict)
		r.URL.RawQuery = query.Encode()
	}
	return s.next.RoundTrip(r)
}

func (c cluster) setOf(ctx context.Context, name string) apply.Apply {
	cfg := rest.CopyConfig(c.config)
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return strict{next} })
	// A new one each time, since wrangler never forgets a kind.
	set := apply.New(c.discovery, apply.NewClientFactory(cfg)).WithContext(ctx).WithDynamicLookup().WithRateLimiting(unlimited).
		WithOwnerKey(metav1.NamespaceSystem+"/"+name, addonKind())
	// For these wrangler would delete an object to change what cannot be patched, before it knows
	// whether the new one is valid.
	for _, kind := range []schema.GroupVersionKind{
		{Version: "v1", Kind: "Secret"}, {Version: "v1", Kind: "Service"}, {Group: "batch", Version: "v1", Kind: "Job"},
		{Group: "apps", Version: "v1", Kind: "Deployment"}, {Group: "apps", Version: "v1", Kind: "DaemonSet"},
	} {
		set = set.WithReconciler(kind, func(_, _ runtime.Object) (bool, error) { return false, nil })
	}
	return set
}

// wranglerWords says again which object it was.
var wranglerWords = regexp.MustCompile(`^failed to \w+ .* for .*?: `)

// write creates or updates each object, and deletes none. It returns the first failure, with its line.
func (c cluster) write(ctx context.Context, name string, objects []object) error {
	ctx, cancel := context.WithTimeout(ctx, fileTimeout)
	defer cancel()
	set := c.setOf(ctx, name).WithNoDelete()
	var failures []error
	for _, o := range objects {
		err := set.ApplyObjects(o.DeepCopy())
		if err == nil {
			continue
		}
		cause := wranglerWords.ReplaceAllString(err.Error(), "")
		if served, err := c.serves(o.GroupVersionKind()); err == nil && !served {
			cause = fmt.Sprintf("the cluster has no such kind in %s; correct it, or add its CustomResourceDefinition", o.GetAPIVersion())
		}
		if failures = append(failures, fmt.Errorf("%s: %s", o, cause)); ctx.Err() != nil {
			break
		}
	}
	if len(failures) > 1 {
		return fmt.Errorf("%w (and %d more objects failed)", failures[0], len(failures)-1)
	}
	return errors.Join(failures...)
}

// prune deletes what the file once made among these kinds, but for the objects that it has now.
// It deletes nothing if mayGo objects to one of their names.
func (c cluster) prune(ctx context.Context, name string, keep []object, kinds []metav1.GroupVersionKind, mayGo func(name string) error) error {
	ctx, cancel := context.WithTimeout(ctx, fileTimeout)
	defer cancel()
	set := c.setOf(ctx, name)
	for _, kind := range kinds {
		// A kind that is gone has taken its objects with it.
		if served, err := c.serves(schema.GroupVersionKind(kind)); err != nil {
			return err
		} else if served {
			set = set.WithGVK(schema.GroupVersionKind(kind))
		}
	}
	var objects []runtime.Object
	for _, o := range keep {
		objects = append(objects, o.DeepCopy())
	}
	plan, err := set.DryRun(objects...)
	leaving := slices.Concat(slices.Collect(maps.Values(plan.Delete))...)
	if err != nil || len(leaving) == 0 {
		return err
	}
	for _, key := range leaving {
		if err := mayGo(key.Name); err != nil {
			return err
		}
	}
	return set.ApplyObjects(objects...)
}

func (c cluster) serves(kind schema.GroupVersionKind) (bool, error) {
	list, err := c.discovery.ServerResourcesForGroupVersion(kind.GroupVersion().String())
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Kind == kind.Kind }), err
}

// withKinds adds those of the objects.
func withKinds(kinds []metav1.GroupVersionKind, objects []object) []metav1.GroupVersionKind {
	for _, o := range objects {
		if kind := metav1.GroupVersionKind(o.GroupVersionKind()); !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}
