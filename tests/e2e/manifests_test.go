package e2e

import (
	"fmt"
	"strings"
	"testing"

	"skerry/tests/testbed"
)

func configMap(name, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\ndata:\n  value: %s\n", name, value)
}

func manifest(h *testbed.Host, name string, objects ...string) {
	h.Write("server/manifests/"+name, []byte(strings.Join(objects, "---\n")))
}

func awaitValue(h *testbed.Host, name, value string) {
	h.AwaitSkerry("<"+value+">", "kubectl", "get", "configmap", name, "-o", "jsonpath=<{.data.value}>")
}

// awaitAddon waits for a part of "state on server: message".
func awaitAddon(h *testbed.Host, name, want string) string {
	return h.AwaitSkerry(want, "kubectl", "-n", "kube-system", "get", "addon", name, "-o", "jsonpath={.status.state} on {.spec.server}: {.status.message}")
}

func awaitGone(t *testing.T, h *testbed.Host, what ...string) {
	t.Helper()
	testbed.Eventually(t, fmt.Sprint(what, " is gone"), func() error {
		if r := h.Run(append([]string{"kubectl", "get", "--ignore-not-found"}, what...)...); r.Code != 0 || r.Stdout != "" {
			return fmt.Errorf("kubectl gives %+v", r)
		}
		return nil
	})
}

const widgets = `apiVersion: example.test/v1
kind: Widget
metadata: {name: one, namespace: shop}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.test}
spec:
  group: example.test
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`

func TestManifestsFollowTheirFiles(t *testing.T) {
	t.Parallel()
	hosts := testbed.New(t).Cluster("a", "b")
	a, b := hosts[0], hosts[1]
	uid := func(name string) string {
		return a.Must("kubectl", "get", "configmap", name, "-o", "jsonpath={.metadata.uid}")
	}
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: kube-public}}\n"

	t.Log("Files are applied on any server, in any order; a broken one blocks no other")
	manifest(a, "00-broken.yaml", configMap("never", "x"), "kind: ConfigMap\nmetadata:\n  name: [\n")
	manifest(a, "app.yaml", configMap("kept", "one"), configMap("dropped", "one"), configMap("moved", "one"), secret)
	manifest(b, "shop/Widgets.yml", widgets)
	manifest(a, "skipped.yaml.skip")
	manifest(a, "skipped.yaml", configMap("skipped", "one"))
	awaitAddon(a, "app", "Applied on a")
	says(t, awaitAddon(a, "00-broken", "Failed on a"), "00-broken.yaml", "line 10")
	awaitAddon(a, "skipped", "Skipped on a")
	awaitAddon(a, "shop-widgets", "Applied on b")
	a.Must("kubectl", "-n", "shop", "get", "widget", "one")
	awaitGone(t, a, "configmap", "never", "skipped")
	says(t, a.Must("kubectl", "-n", "kube-system", "get", "events"), "addon/00-broken", "addon/app")
	moved := uid("moved")

	t.Log("A file that breaks deletes nothing")
	for text, want := range map[string]string{
		"":                        "is empty",
		"kind: ConfigMap\n\tx: 1": "line 2",
		configMap("dropped", "one") + configMap("kept", "one"):                    "line 7: apiVersion is set for the second time",
		strings.Replace(configMap("kept", "two"), "ConfigMap", "ConfgMap", 1):     "line 1: ConfgMap kept: the cluster has no such kind",
		"# a\n" + strings.Replace(configMap("kept", "two"), "\ndata", "\ndta", 1): `line 2: ConfigMap kept: `,
	} {
		manifest(a, "app.yaml", text)
		says(t, awaitAddon(a, "app", want), "Failed")
		a.Must("kubectl", "get", "configmap", "kept", "dropped", "moved")
	}
	a.Server.AwaitLog(`unknown field "dta"`)

	t.Log("Objects that leave a file are pruned, but not one that moves to another")
	manifest(a, "other.yaml", configMap("moved", "[two"))
	manifest(a, "app.yaml", strings.ReplaceAll("\ufeff"+configMap("kept", "two"), "\n", "\r\n"))
	awaitAddon(a, "app", "other.yaml, which names it, has been applied")
	manifest(a, "other.yaml", configMap("moved", "two"))
	a.Delete("server/manifests/skipped.yaml.skip")
	for name, value := range map[string]string{"kept": "two", "moved": "two", "skipped": "one"} {
		awaitValue(a, name, value)
	}
	awaitGone(t, a, "configmap", "dropped")
	awaitGone(t, a, "-n", "kube-public", "secret", "s")
	if uid("moved") != moved {
		t.Error("the object that moved was deleted on the way")
	}

	t.Log("Of two files with one Addon name, neither prunes the other's objects")
	manifest(a, "App.json", `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "twin"}}`)
	awaitAddon(a, "app", "both have the Addon name app")
	a.Must("kubectl", "get", "configmap", "kept")
	a.Delete("server/manifests/App.json")
	awaitAddon(a, "app", "Applied on a")

	t.Log("Servers with different files do not fight: the newer counts, through restarts too")
	manifest(b, "app.yaml", configMap("kept", "three"))
	awaitValue(a, "kept", "three")
	awaitAddon(a, "app", "Applied on b")
	version := a.Must("kubectl", "get", "configmap", "kept", "-o", "jsonpath={.metadata.resourceVersion}")
	a.Delete("server/manifests/other.yaml")
	awaitAddon(a, "other", "Orphaned on a")
	awaitValue(a, "moved", "two")
	a.Stop()
	a.Start("--disable", "other,shop/Widgets.yml", "--disable-kube-proxy")
	a.Server.AwaitLog("app.yaml on a is not applied, because the copy on b differs and is newer")
	if now := a.AwaitSkerry("", "kubectl", "get", "configmap", "kept", "-o", "jsonpath={.metadata.resourceVersion}"); now != version {
		t.Error("the object was written again")
	}

	t.Log("--disable holds for the cluster, until the server that had it starts without")
	awaitGone(t, a, "configmap/moved", "crd/widgets.example.test")
	awaitGone(t, a, "-n", "kube-system", "addon", "other", "shop-widgets")
	_, view := call(t, b, "GET", "/v1-skerry/node/view", nil, basic("node", passwordOf(a.AgentToken())))
	says(t, view, `"disabled":["kube-proxy","other","shop-widgets"]`)
	a.Stop()
	a.Start()
	awaitAddon(a, "shop-widgets", "Applied on b")
	manifest(a, "app.yaml", configMap("kept", "four"))
	awaitValue(a, "kept", "four")
}
