package datastore

import (
	"cmp"
	"slices"
	"strings"

	"skerry/pkg/etcd"
	"skerry/pkg/status"
)

// Members describes the datastore's members as of the last survey.
func (d *Datastore) Members() []status.Member {
	d.mu.Lock()
	defer d.mu.Unlock()
	var members []status.Member
	for _, peer := range d.members {
		m := status.Member{
			Server: status.Server{Name: cmp.Or(peer.Name, peer.ID.String()), ID: peer.ID, Problem: "does not answer"},
			Role:   status.Follower, PeerURL: peer.URL,
		}
		if peer.Learner {
			m.Role = status.Learner
		}
		for _, url := range slices.Concat(d.learned, d.configured) {
			if e := d.endpoints[url]; e != nil && e.status != nil && etcd.ID(e.status.Header.MemberId) == peer.ID {
				d.describe(&m, url, e)
			}
		}
		members = append(members, m)
	}
	slices.SortFunc(members, func(a, b status.Member) int { return cmp.Compare(a.Name, b.Name) })
	return members
}

func (d *Datastore) describe(m *status.Member, url string, e *endpoint) {
	s := e.status
	m.URL, m.Versions.Etcd, m.DBSize, m.DBSizeInUse = url, "v"+s.Version, s.DbSize, s.DbSizeInUse
	m.InQuorum, m.Healthy, m.Problem = s.Leader != 0, len(s.Errors) == 0, ""
	if !m.Healthy {
		m.Problem = "reports " + strings.Join(s.Errors, " and ")
	}
	if etcd.ID(s.Leader) == m.ID {
		m.Role = status.Leader
	}
	switch {
	case !isTLS(url):
		m.ClientTLS = etcd.Plain
	case d.presentsCert:
		m.ClientTLS = etcd.MutualTLS
	default:
		m.ClientTLS = etcd.ServerTLS
	}
}
