package fleet

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"skerry/pkg/service"
	"skerry/tests/fixture"
	"skerry/tests/seeded"
)

func TestAFileIsReadOrItsMistakeIsNamed(t *testing.T) {
	const one = "hosts:\n  - {address: a, role: server}\n"
	for text, want := range map[string]string{
		"\ufeffapi: https://lb:6443\r\nssh: {user: ops}\r\nsettings: {node-label: a=b, disable: x}\r\n" + one + "  - {address: b, role: Agent, ssh: {port: 2}, settings: {node-label+: c=d}}": "[{a server {ops   } [{node-label [a=b]} {disable [x]} {tls-san [lb]}]} {b agent {ops 2  } [{node-label [a=b c=d]}]}]",

		"":                                      "lists no server",
		"version: 2\n" + one:                    "line 1: version must be 1",
		"host: []":                              `line 1: unknown key "host"; did you mean "hosts"`,
		"settings: {token: x}\n" + one:          "remove token",
		"ssh: {jump: 'a;id'}\n" + one:           "jump must be",
		"ssh: {key: missing}\n" + one:           "the key cannot be used",
		one + "  - {address: -oX, role: agent}": "line 3: address must be",
		one + "  - {address: a, role: agent}":   "line 3: a is listed twice",
		one + "  - {address: b}":                "line 3: a host needs an address and a role",
		one + "  - b":                           "line 3: expected lines",
		one + "  - {address: b, role: agent, settings: {tls-san: x}}": "tls-san is a setting of servers",
	} {
		path := t.TempDir() + "/fleet.yaml"
		fixture.OK(t, os.WriteFile(path, []byte(text), 0o600))
		if f, err := Load(path); !strings.Contains(fmt.Sprint(f.Hosts, err), want) {
			t.Errorf("%q: want %s, got %v, %v", text, want, f.Hosts, err)
		}
	}
}

func TestAPlanNeverFoundsTwiceOrStopsTwoServers(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		var machines []*machine
		for i := range rapid.IntRange(1, 7).Draw(t, "hosts") {
			m := &machine{Host: Host{Address: fmt.Sprint(i), Role: service.Server}, report: service.Report{
				Name: fmt.Sprint(i), IP: fmt.Sprint(i), ClusterID: rapid.SampledFrom([]string{"", "x"}).Draw(t, "cluster"),
				Problem: rapid.SampledFrom([]string{"", "down"}).Draw(t, "problem"), Changes: rapid.SampledFrom([][]string{nil, {"new"}}).Draw(t, "changes"),
			}}
			if i > 0 && rapid.Bool().Draw(t, "agent") {
				m.Role = service.Agent
			} else {
				m.report.Serving = rapid.Bool().Draw(t, "serving")
			}
			machines = append(machines, m)
		}
		trace := rapid.SampledFrom([]string{"", "kubeconfig"}).Draw(t, "trace")
		if checkTogether(machines, trace) != nil {
			return
		}
		touched, saved, agentsBegun := map[*machine]int{}, false, false
		for _, s := range plan(machines, 2) {
			switch {
			case s.action == snapshot:
				saved = true
				continue
			case s.action == found && (trace != "" || slices.ContainsFunc(machines, (*machine).isMember)):
				t.Fatal("a second cluster is founded")
			case s.action == restart && (len(s.machines) > 1 || !saved && len(s.machines[0].report.Changes) > 0), s.action == drain && len(s.machines) > 2:
				t.Fatalf("%v, with saved %v", s, saved)
			case s.action == repair && slices.ContainsFunc(s.machines, func(m *machine) bool { return m.report.Serving }):
				t.Fatalf("%v restarts a voter with no wait", s)
			case agentsBegun && s.machines[0].isServer():
				t.Fatalf("%v comes after an agent", s)
			}
			agentsBegun = s.machines[0].isAgent()
			for _, m := range s.machines {
				touched[m]++
			}
		}
		for _, m := range machines {
			if needed := !m.isReady() || len(m.report.Changes) > 0; touched[m] > 1 || needed != (touched[m] == 1) {
				t.Fatalf("%+v is in %d steps", m.report, touched[m])
			}
		}
	})
}
