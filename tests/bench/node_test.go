package bench

import (
	"testing"
	"time"

	"skerry/tests/testbed"
)

func report(b *testing.B, what string, s series, target float64) {
	b.Helper()
	b.Logf("%s: %v, target %.0f", what, s, target)
	if s.median() > target {
		b.Errorf("%s misses its target", what)
	}
}

func BenchmarkFirstPod(b *testing.B) {
	var seconds series
	for range runs {
		h := testbed.InNamespaces(b).Node("bench").Preload()
		launched := time.Now()
		h.Start()
		h.AwaitReady()
		h.RunPod(testbed.Pod("first", "", "sleep 1d"))
		seconds = append(seconds, time.Since(launched).Seconds())
		h.Kill()
	}
	report(b, "Launch on an empty host to the first Ready pod, in s", seconds, 15)
}

func BenchmarkIdleAgent(b *testing.B) {
	bed := testbed.InNamespaces(b)
	founder := bed.Cluster("server")[0]
	var megabytes series
	for run := range runs {
		h := bed.Node("agent-" + string(rune('a'+run)))
		// Pages that it shared with the server's processes would count only in part.
		h.UseOwnBinary()
		h.JoinAsAgent(founder)
		h.AwaitNode()
		time.Sleep(idleFor)
		total := 0.0
		for _, pid := range append(h.Server.Children(), h.Server.PID()) {
			total += pss(b, pid)
		}
		megabytes = append(megabytes, total)
		h.Stop()
	}
	report(b, "An idle agent with containerd and DNS, PSS in MB", megabytes, 150)
}
