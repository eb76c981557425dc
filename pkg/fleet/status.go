package fleet

import (
	"context"
	"io"

	"skerry/pkg/service"
)

// Status is the state of a fleet.
type Status struct {
	Healthy bool         `json:"healthy"`
	Hosts   []HostStatus `json:"hosts"`
	// Problems are those of the cluster as a whole.
	Problems []string `json:"problems"`
}

// HostStatus is the state of one host. Most fields are empty for one that does not answer.
type HostStatus struct {
	Address   string       `json:"address"`
	Role      service.Role `json:"role"`
	Name      string       `json:"name,omitempty"`
	Version   string       `json:"version,omitempty"`
	ClusterID string       `json:"clusterID,omitempty"`
	Ready     bool         `json:"ready"`
	Problem   string       `json:"problem,omitempty"`
}

// Status changes nothing, and uploads nothing.
func (f File) Status(ctx context.Context) Status {
	a := applier{machines: f.machines(io.Discard)}
	_ = each(a.machines, func(m *machine) error {
		err := m.probe(ctx)
		if err == nil && m.skerry != "" {
			err = m.inspect(ctx, service.Request{})
		}
		if err != nil {
			m.report.Problem = err.Error()
		} else if m.report.Role == "" {
			m.report.Problem = "skerry is not installed"
		}
		return nil
	})
	s := Status{Healthy: true, Problems: []string{}}
	for _, m := range a.machines {
		r := m.report
		s.Hosts = append(s.Hosts, HostStatus{Address: m.Address, Role: m.Role, Name: r.Name, Version: r.Version, ClusterID: r.ClusterID, Ready: m.isReady(), Problem: r.Problem})
		s.Healthy = s.Healthy && m.isReady()
	}
	if via := a.server(); via.isUp() {
		for _, err := range []error{checkTogether(where(a.machines, (*machine).isMember), ""), health(ctx, via, 0)} {
			if err != nil {
				s.Healthy, s.Problems = false, append(s.Problems, err.Error())
			}
		}
	}
	return s
}
