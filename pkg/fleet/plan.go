package fleet

import (
	"fmt"
	"slices"
	"strings"

	"skerry/pkg/service"
)

// action is what a step does to its hosts, all at once.
type action string

const (
	found    action = "found the cluster"
	snapshot action = "take a snapshot"
	// repair is for members that are down. They may need each other for a quorum, and
	// restarting them takes nothing from the cluster.
	repair  action = "start"
	join    action = "join"
	restart action = "restart"
	drain   action = "drain and restart"
)

type step struct {
	action   action
	machines []*machine
}

func where(machines []*machine, keep func(*machine) bool) []*machine {
	return slices.DeleteFunc(slices.Clone(machines), func(m *machine) bool { return !keep(m) })
}

func (m *machine) isServer() bool { return m.Role == service.Server }
func (m *machine) isAgent() bool  { return m.Role == service.Agent }
func (m *machine) isMember() bool { return m.report.ClusterID != "" }
func (m *machine) isNew() bool    { return !m.isMember() }
func (m *machine) isReady() bool  { return m.isMember() && m.report.Problem == "" }

// isUp is true of a server that counts for the quorum, even if its node is not ready.
func (m *machine) isUp() bool         { return m.isReady() || m.isMember() && m.report.Serving }
func (m *machine) isDown() bool       { return m.isMember() && !m.isUp() }
func (m *machine) needsRestart() bool { return m.isUp() && (len(m.report.Changes) > 0 || !m.isReady()) }

func addresses(machines []*machine) string {
	var names []string
	for _, m := range machines {
		names = append(names, m.Address)
	}
	return strings.Join(names, ", ")
}

// checkTogether refuses hosts that cannot be one cluster. trace names what shows that the fleet has
// had a cluster, if anything does.
func checkTogether(machines []*machine, trace string) error {
	members := where(machines, (*machine).isMember)
	for i, m := range machines {
		for _, other := range machines[:i] {
			switch a, b := other.report, m.report; {
			case a.Name == b.Name:
				return fmt.Errorf("%s and %s are both named %s; give one its own node-name", other.Address, m.Address, a.Name)
			case a.IP == b.IP:
				return fmt.Errorf("%s and %s would both use the address %s; give each its own node-ip", other.Address, m.Address, a.IP)
			case other.isMember() && m.isMember() && a.ClusterID != b.ClusterID:
				return fmt.Errorf("%s and %s belong to different clusters; run skerry-uninstall.sh on the one that should move", other.Address, m.Address)
			}
		}
	}
	const remedy = "restore a snapshot on a server with `skerry etcd-snapshot restore`, or give the cluster up with `skerry fleet reset`"
	switch {
	case len(members) > 0 && !slices.ContainsFunc(members, (*machine).isServer):
		return fmt.Errorf("no server has the cluster that %s belongs to, and a second one is never founded; %s", addresses(members), remedy)
	case len(members) == 0 && trace != "":
		return fmt.Errorf("no host has the cluster that %s is for, and a second one is never founded; %s", trace, remedy)
	}
	return nil
}

// plan orders the work so that the cluster never has to spare more than one server, and no agent is
// ever newer than a server.
func plan(machines []*machine, batch int) []step {
	var steps []step
	add := func(a action, size int, machines []*machine) {
		for some := range slices.Chunk(machines, max(size, 1)) {
			steps = append(steps, step{a, some})
		}
	}
	servers, agents := where(machines, (*machine).isServer), where(machines, (*machine).isAgent)
	joiners := where(servers, (*machine).isNew)
	if len(joiners) == len(servers) {
		add(found, 1, joiners[:1])
		joiners = joiners[1:]
	}
	changing := slices.ContainsFunc(machines, func(m *machine) bool { return m.isMember() && len(m.report.Changes) > 0 })
	up := where(servers, (*machine).isUp)
	if changing && len(up) > 0 {
		add(snapshot, 1, up[:1])
	}
	add(repair, len(servers), where(servers, (*machine).isDown))
	add(join, 1, joiners)
	add(restart, 1, where(servers, (*machine).needsRestart))
	add(repair, len(agents), where(agents, (*machine).isDown))
	add(drain, batch, where(agents, (*machine).needsRestart))
	add(join, len(agents), where(agents, (*machine).isNew))
	return steps
}

func (s step) String() string {
	var reasons []string
	for _, m := range s.machines {
		switch s.action {
		case repair:
			reasons = append(reasons, m.report.Problem)
		case restart, drain:
			reasons = append(reasons, m.report.Changes...)
		}
	}
	text := fmt.Sprintf("%s: %s", addresses(s.machines), s.action)
	if slices.Sort(reasons); len(reasons) > 0 {
		text += " (" + strings.Join(slices.Compact(reasons), ", ") + ")"
	}
	return text
}
