package status

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"skerry/pkg/bootstrap"
	"skerry/pkg/etcd"
)

const expiryWarning = 90 * 24 * time.Hour

// ServerOf describes a server from its answer, which is nil if it gave none.
func ServerOf(at bootstrap.Server, answer *Self) Server {
	s := Server{Name: at.Name, ID: at.ID, URL: at.URL}
	switch {
	case answer == nil:
		s.Problem = "does not answer"
		return s
	case !answer.Quorum:
		s.Problem = "has no quorum"
	case answer.Etcd != nil && len(answer.Etcd.Alarms) > 0:
		s.Problem = "has etcd's alarm " + strings.Join(answer.Etcd.Alarms, " and ")
	case !answer.API:
		s.Problem = "is not serving the API yet"
	}
	s.Healthy = s.Problem == ""
	s.Versions, s.Controllers, s.CertificatesExpire = answer.Versions, answer.Controllers, answer.CertificatesExpire
	return s
}

// MemberOf describes a member of the built-in etcd.
func MemberOf(peer etcd.Peer, url string, answer *Self) Member {
	m := Member{Server: ServerOf(bootstrap.Server{ID: peer.ID, Name: peer.Name, URL: url}, answer), Role: Follower, PeerURL: peer.URL}
	if answer != nil && answer.Etcd != nil {
		e := answer.Etcd
		m.InQuorum, m.DBSize, m.DBSizeInUse, m.ClientTLS, m.PeerTLS = answer.Quorum, e.DBSize, e.DBSizeInUse, e.ClientTLS, e.PeerTLS
		if answer.Quorum && e.Leader == peer.ID {
			m.Role = Leader
		}
	}
	if peer.Learner {
		m.Role, m.Healthy = Learner, false
		if answer != nil {
			m.Problem = "is still joining"
		}
	}
	return m
}

// Assess fills in the verdict from the report's members and servers.
func (r Report) Assess(now time.Time) Report {
	r.Problems, r.Warnings = append([]string{}, r.Problems...), []string{}
	if r.Members == nil {
		r.Members = []Member{}
	}
	r.assessQuorum()

	for _, m := range r.Members {
		if r.External && !m.Healthy {
			r.Problems = append(r.Problems, fmt.Sprintf("The datastore's member %s %s", m.Name, m.Problem))
		}
	}
	r.assessServers(r.AllServers(), now)
	r.Healthy = len(r.Problems) == 0
	return r
}

func (r *Report) assessQuorum() {
	voters, up := 0, 0
	for _, m := range r.Members {
		if m.Role != Learner {
			voters++
			if m.InQuorum {
				up++
			}
		}
	}
	// One member's linearizable read proves a majority, even if this server cannot reach it.
	r.Quorum, r.CanLose = up > 0, max(0, up-etcd.Quorum(voters))
	switch {
	case !r.Quorum && (r.External || voters == 0):
		r.Problems = append(r.Problems, "This server is not in touch with a quorum of etcd; its log says what it is waiting for")
	case !r.Quorum:
		r.Problems = append(r.Problems, fmt.Sprintf("No quorum: %d of the %d members must run and reach each other; "+
			"if the others are gone for good, stop this server and run `skerry server --cluster-reset`", etcd.Quorum(voters), voters))
	case voters%2 == 0:
		r.Warnings = append(r.Warnings, fmt.Sprintf("%d members survive no more failures than %d; add one", voters, voters-1))
	}
}

func (r *Report) assessServers(servers []Server, now time.Time) {
	var first *Server
	for _, s := range servers {
		switch {
		case s.Versions.Skerry == "" && r.Quorum:
			r.Problems = append(r.Problems, fmt.Sprintf("%[1]s %[2]s; start it, or if it is gone for good run `skerry member remove %[1]s`", s.Name, s.Problem))
		case !s.Healthy:
			r.Problems = append(r.Problems, s.Name+" "+s.Problem)
		}
		if s.Versions.Skerry == "" {
			continue
		}
		if first == nil {
			first = &s
		} else if s.Versions != first.Versions {
			r.VersionMismatch = true
			r.Warnings = append(r.Warnings, fmt.Sprintf("Version mismatch: %s runs %s and %s runs %s; finish the upgrade", first.Name, first.Versions, s.Name, s.Versions))
		}
		if s.CertificatesExpire.Sub(now) < expiryWarning {
			r.Warnings = append(r.Warnings, fmt.Sprintf("A certificate of %s expires on %s; restart that server to renew it", s.Name, s.CertificatesExpire.Format(time.DateOnly)))
		}
	}
	if r.Quorum && !slices.ContainsFunc(servers, func(s Server) bool { return s.Controllers }) {
		r.Problems = append(r.Problems, "No server is running the controllers yet")
	}
}
