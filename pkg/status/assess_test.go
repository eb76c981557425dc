package status

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"skerry/pkg/etcd"
	"skerry/pkg/version"
)

func TestAssess(t *testing.T) {
	now := time.Now()
	up := func(change func(*Self)) *Self {
		s := &Self{
			Quorum: true, API: true, Controllers: true, Etcd: &etcd.State{Leader: 1},
			Versions: version.Set{Skerry: "v1"}, CertificatesExpire: now.AddDate(1, 0, 0),
		}
		if change != nil {
			change(s)
		}
		return s
	}
	fine := up(nil)
	for name, c := range map[string]struct {
		answers []*Self
		want    string
		says    string
	}{
		"one":                {[]*Self{fine}, "healthy, can lose 0", ""},
		"two":                {[]*Self{fine, fine}, "healthy, can lose 0", "add one"},
		"five":               {[]*Self{fine, fine, fine, fine, fine}, "healthy, can lose 2", ""},
		"one of three down":  {[]*Self{fine, fine, nil}, "unhealthy, can lose 0", "skerry member remove m2"},
		"no quorum":          {[]*Self{up(func(s *Self) { s.Quorum = false }), nil, nil}, "unhealthy, can lose 0", "No quorum: 2 of the 3"},
		"an alarm":           {[]*Self{fine, fine, up(func(s *Self) { s.Etcd.Alarms = []string{"NOSPACE"} })}, "unhealthy, can lose 1", "NOSPACE"},
		"no controllers":     {[]*Self{up(func(s *Self) { s.Controllers = false })}, "unhealthy, can lose 0", "controllers"},
		"an upgrade":         {[]*Self{fine, fine, up(func(s *Self) { s.Versions.Skerry = "v2" })}, "healthy, can lose 1", "Version mismatch: m0 runs v1"},
		"an old certificate": {[]*Self{up(func(s *Self) { s.CertificatesExpire = now.AddDate(0, 1, 0) })}, "healthy, can lose 0", "expires"},
	} {
		var r Report
		for i, answer := range c.answers {
			r.Members = append(r.Members, MemberOf(etcd.Peer{ID: etcd.ID(i + 1), Name: fmt.Sprint("m", i)}, "", answer))
		}
		r = r.Assess(now)
		got := fmt.Sprintf("%s, can lose %d", map[bool]string{true: "healthy", false: "unhealthy"}[r.Healthy], r.CanLose)
		text := strings.Join(append(r.Problems, r.Warnings...), "\n")
		if got != c.want || !strings.Contains(text, c.says) || c.says == "" && text != "" || r.VersionMismatch != (name == "an upgrade") {
			t.Errorf("%s: got %s with %q", name, got, text)
		}
		if (r.Members[0].Role == Leader) != r.Quorum {
			t.Errorf("%s: m0 is the %s", name, r.Members[0].Role)
		}
	}
}
