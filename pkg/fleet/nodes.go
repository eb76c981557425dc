package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skerry/pkg/node/nodestate"
)

// The fleet works on Nodes with a server's own kubectl, so it needs no port but SSH's.

// drainedMark is on a Node that a run has cordoned, so that the next run knows to undo that, and
// leaves alone a Node that the user has cordoned.
const drainedMark = "skerry.io/drained-by-fleet"

func nodes(ctx context.Context, via *machine) ([]corev1.Node, error) {
	answer, err := via.call(ctx, "kubectl", "get", "nodes", "-o", "json")
	var list corev1.NodeList
	if err == nil {
		err = json.Unmarshal([]byte(answer), &list)
	}
	return list.Items, err
}

func setCordon(ctx context.Context, via *machine, name string, on bool) error {
	patch := fmt.Sprintf(`{"metadata":{"annotations":{%q:null}},"spec":{"unschedulable":null}}`, drainedMark)
	if on {
		patch = fmt.Sprintf(`{"metadata":{"annotations":{%q:"true"}},"spec":{"unschedulable":true}}`, drainedMark)
	}
	_, err := via.call(ctx, "kubectl", "patch", "node", name, "--type=merge", "--patch", patch)
	return err
}

// whileDrained leaves the Node cordoned if the work fails.
func (a *applier) whileDrained(ctx context.Context, via, m *machine, work func() error) error {
	all, err := nodes(ctx, via)
	if err != nil {
		return err
	}
	name := m.report.Name
	byUser := slices.ContainsFunc(all, func(n corev1.Node) bool {
		return n.Name == name && n.Spec.Unschedulable && !metav1.HasAnnotation(n.ObjectMeta, drainedMark)
	})
	cordon := func(on bool) error {
		if byUser {
			return nil
		}
		return setCordon(ctx, via, name, on)
	}
	if err := cordon(true); err != nil {
		return err
	}
	if _, err := via.call(ctx, "kubectl", "drain", name, "--ignore-daemonsets", "--delete-emptydir-data", "--timeout", a.Wait.String()); err != nil {
		return errors.Join(fmt.Errorf("it cannot be drained (%w); move those pods, or use --no-drain, with which pods keep running", err), cordon(false))
	}
	if err := work(); err != nil {
		return err
	}
	return cordon(false)
}

// uncordon undoes what an earlier run left.
func (a *applier) uncordon(ctx context.Context) error {
	via := a.server()
	all, err := nodes(ctx, via)
	for _, n := range all {
		if metav1.HasAnnotation(n.ObjectMeta, drainedMark) {
			err = errors.Join(err, setCordon(ctx, via, n.Name, false))
		}
	}
	return err
}

// freeNames deletes the Node of a host that was wiped: one with its name and its address.
func (a *applier) freeNames(ctx context.Context, via *machine, joiners []*machine) error {
	all, err := nodes(ctx, via)
	for _, n := range all {
		for _, m := range joiners {
			if m.isAgent() && n.Name == m.report.Name && nodestate.InternalIP(&n) == m.report.IP {
				m.say("deleting the Node that it had before it lost its data")
				_, failure := via.call(ctx, "kubectl", "delete", "node", n.Name)
				err = errors.Join(err, failure)
			}
		}
	}
	return err
}
