package cluster

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"skerry/pkg/bootstrap"
	"skerry/pkg/etcd"
	"skerry/pkg/join"
	"skerry/pkg/version"
	"skerry/tests/seeded"
)

// members reads names such as "a b- c?": a minus marks a dead member and a question mark a learner.
func members(names string) []seen {
	var out []seen
	for i, word := range strings.Fields(names) {
		name := strings.TrimRight(word, "-?")
		out = append(out, seen{
			Peer:  etcd.Peer{ID: etcd.ID(i + 1), Name: name, URL: "https://" + name, Learner: strings.Contains(word, "?")},
			alive: !strings.Contains(word, "-"),
		})
	}
	return out
}

func outcome(removed []etcd.Peer, err error) string {
	switch {
	case join.IsRefusal(err):
		return "refuse"
	case err != nil:
		return "wait"
	}
	text := "ok"
	for _, p := range removed {
		text += " -" + p.Name
	}
	return text
}

func TestMakeWay(t *testing.T) {
	for _, c := range []struct{ members, name, at, want string }{
		{"a", "x", "x", "ok"},
		{"a b c", "c", "x", "refuse"},
		{"a b c-", "c", "c", "ok -c"},
		{"a b c-", "x", "c", "refuse"},
		{"a b c-", "x", "x", "wait"},
		{"a b c d e-", "x", "x", "ok"},
		{"a l?", "x", "x", "wait"},
		{"a l?", "l", "x", "refuse"},
		{"a l?-", "x", "l", "ok -l"},
		{"a b c- l?-", "c", "x", "ok -c -l"},
		{"a b c- l?", "c", "x", "wait"},
	} {
		candidate := join.Candidate{Server: bootstrap.Server{ID: 99, Name: c.name}, PeerURL: "https://" + c.at}
		if got := outcome(makeWay(candidate, members(c.members))); got != c.want {
			t.Errorf("%s at %s joins %q: got %s, want %s", c.name, c.at, c.members, got, c.want)
		}
	}
	if got := outcome(makeWay(join.Candidate{Server: bootstrap.Server{ID: 2, Name: "l"}}, members("a l?"))); got != "ok" {
		t.Errorf("a repeated request: %s", got)
	}
}

func TestNoRuleRemovesALiveMemberUnaskedOrBreaksQuorum(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		names := "m0"
		for i, mark := range rapid.SliceOfN(rapid.SampledFrom([]string{"", "", "-", "?", "?-"}), 0, 6).Draw(t, "marks") {
			names += fmt.Sprint(" m", i+1, mark)
		}
		all := members(names)
		name := fmt.Sprint("m", rapid.IntRange(0, 7).Draw(t, "name"))

		removed, _ := makeWay(join.Candidate{Server: bootstrap.Server{ID: 99, Name: name}}, all)
		for _, p := range removed {
			if all[p.ID-1].alive || !p.Learner && p.Name != name {
				t.Fatalf("%s joining %q removes %s", name, names, p.Name)
			}
		}
		if target, err := chooseRemoval(name, all); err == nil && !target.Learner {
			voters, up := 0, 0
			for _, m := range all {
				if m.Name != name && !m.Learner {
					voters++
					if m.alive {
						up++
					}
				}
			}
			if 2*up <= voters {
				t.Fatalf("removing %s from %q leaves no majority", name, names)
			}
		}
	})
}

func TestChooseRemoval(t *testing.T) {
	for _, c := range []struct{ members, name, want string }{
		{"a b c", "c", "ok -c"}, {"a b c-", "c", "ok -c"}, {"a b c-", "b", "refuse"}, {"a b", "a", "ok -a"},
		{"a", "a", "refuse"}, {"a l?", "a", "refuse"}, {"a l?", "l", "ok -l"}, {"a b", "x", "refuse"},
	} {
		p, err := chooseRemoval(c.name, members(c.members))
		if got := outcome([]etcd.Peer{p}, err); got != c.want {
			t.Errorf("removing %s from %q: got %s, want %s", c.name, c.members, got, c.want)
		}
	}
}

func TestJoinerMayBeOneMinorVersionAway(t *testing.T) {
	ours := version.Set{Kubernetes: "v1.37.2", Etcd: "v3.7.4"}
	for kubernetes, fits := range map[string]bool{"v1.37.0": true, "v1.36.9": true, "v1.38.0": true, "v1.35.0": false, "v1.39.0": false, "": false} {
		err := checkCandidate(join.Candidate{
			Server: bootstrap.Server{ID: 1, Name: "a", URL: "https://10.0.0.1:6443"}, PeerURL: "https://10.0.0.1:2380",
			Versions: version.Set{Kubernetes: kubernetes, Etcd: ours.Etcd},
		}, ours)
		if (err == nil) != fits || err != nil && !strings.Contains(err.Error(), "v1.37.2") {
			t.Errorf("%s: %v", kubernetes, err)
		}
	}
}
