package testbed

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Apply runs `kubectl apply` on the host.
func (h *Host) Apply(manifest string) {
	h.t.Helper()
	path := h.scratch + "/apply.yaml"
	h.Write(path, []byte(manifest))
	h.Must("kubectl", "apply", "-f", path)
}

// Pod describes a pod of the test image that runs a script on a node.
func Pod(name, node, script string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name}}, Spec: corev1.PodSpec{
		NodeName: node, TerminationGracePeriodSeconds: new(int64(0)),
		Containers: []corev1.Container{{Name: "main", Image: Image, Command: []string{"sh", "-c", script}}},
	}}
}

// Create creates a pod through this host's API.
func (h *Host) Create(pod *corev1.Pod) {
	h.t.Helper()
	pods := h.Kube().CoreV1().Pods(metav1.NamespaceDefault)
	h.try("the pod "+pod.Name+" is created", func(ctx context.Context) error {
		_, err := pods.Create(ctx, pod, metav1.CreateOptions{})
		return created(err)
	})
}

// AwaitPod returns the pod once it is as want likes it.
func (h *Host) AwaitPod(name string, want func(*corev1.Pod) bool) (pod *corev1.Pod) {
	h.t.Helper()
	pods := h.Kube().CoreV1().Pods(metav1.NamespaceDefault)
	h.try("the pod "+name+" is as expected", func(ctx context.Context) (err error) {
		if pod, err = pods.Get(ctx, name, metav1.GetOptions{}); err != nil || want(pod) {
			return err
		}
		events, _ := h.Kube().CoreV1().Events(pod.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=" + name})
		var story []string
		for _, e := range events.Items {
			story = append(story, e.Message)
		}
		return fmt.Errorf("it is %s, with %+v, after %q", pod.Status.Phase, pod.Status.ContainerStatuses, story)
	})
	return pod
}

// IsReady is for AwaitPod.
func IsReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
}

// RunPod creates a pod, and returns it once it is Ready.
func (h *Host) RunPod(pod *corev1.Pod) *corev1.Pod {
	h.t.Helper()
	h.Create(pod)
	return h.AwaitPod(pod.Name, IsReady)
}

// InPod runs a script in a pod, with `kubectl exec`, until it succeeds and prints want. It returns all that it printed.
func (h *Host) InPod(pod, script, want string) string {
	h.t.Helper()
	return h.AwaitOutput(want, h.binary, "kubectl", "exec", pod, "--", "sh", "-ec", script)
}

// AwaitOutput runs a program on the host until it succeeds and prints want.
func (h *Host) AwaitOutput(want, path string, args ...string) (printed string) {
	h.t.Helper()
	Eventually(h.t, fmt.Sprintf("%q prints %q", args, want), func() error {
		r := h.Exec(path, args...).Wait()
		if printed = r.Stdout; r.Code != 0 || !strings.Contains(printed, want) {
			return fmt.Errorf("it exits with %d:\n%s%s", r.Code, r.Stdout, r.Stderr)
		}
		return nil
	})
	return printed
}

// AwaitSkerry is AwaitOutput for a skerry command.
func (h *Host) AwaitSkerry(want string, args ...string) string {
	h.t.Helper()
	return h.AwaitOutput(want, h.binary, args...)
}

// Containers lists the IDs of the containers that run on the host, as its runtime has them.
func (h *Host) Containers() []string {
	h.t.Helper()
	return slices.Sorted(strings.FieldsSeq(h.AwaitSkerry("", "crictl", "ps", "--quiet")))
}
