package logging

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"go.uber.org/zap"
)

func untimed(out *strings.Builder) string {
	return regexp.MustCompile(`(?m)^\S+ `).ReplaceAllString(out.String(), "")
}

func TestWithoutDebugOnlyARunningServersErrorsShowAndEachOnce(t *testing.T) {
	var out strings.Builder
	s := New(&out, Text, false)
	etcd := s.Zap("etcd")
	etcd.Error("while starting")
	s.SetUp(true)
	etcd.Warn("chatter")
	for range 3 {
		etcd.Error("disk is slow", zap.String("took", "1 s"))
		s.Logr("apiserver").Error(errors.New("line one\nline two"), "failed")
	}
	s.For("server").Info("ours")
	want := "ERROR [etcd] disk is slow took=\"1 s\"\nERROR [apiserver] \"failed: line one\\nline two\"\nINFO  [server] ours\n"
	if got := untimed(&out); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestChildsLinesKeepTheirComponentAndItsPanicAlwaysShows(t *testing.T) {
	var out strings.Builder
	relay := New(&out, Text, false).Relay("child")
	relay([]byte(`{"level":"error","msg":"hidden while starting","component":"scheduler"}`))
	relay([]byte(`{"level":"fatal","msg":"giving up","component":"scheduler","time":"t"}`))
	relay([]byte(`panic: boom`))
	if got, want := untimed(&out), "ERROR [scheduler] giving up\nERROR [child] panic: boom\n"; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestUpstreamsFatalErrorsReachTheHandler(t *testing.T) {
	s := New(&strings.Builder{}, Text, false)
	s.OnFatal(func(cause string) { panic(cause) })
	for want, die := range map[string]func(){
		"etcd: no space: disk full": func() { s.Zap("etcd").Fatal("no space", zap.Error(errors.New("disk full"))) },
		"apiserver: hook failed":    func() { s.klogLine("apiserver", "F1225 08:00:00.000000 1 hooks.go:1] hook failed\n") },
	} {
		func() {
			defer func() {
				if got := recover(); got != want {
					t.Errorf("got %v, want %s", got, want)
				}
			}()
			die()
		}()
	}
}
