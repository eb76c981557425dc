package testbed

import "time"

// Failover is what the loss of a server cost.
type Failover struct {
	// Writes is the longest pause between two acknowledged writes on a surviving server, and
	// Controllers the time from the fault until a new Deployment had its pod.
	Writes, Controllers time.Duration
	Acked               int
	Lost                []string
	Victim              *Host
}

// LoseLeader puts a healthy cluster under a write load, and ends with end the server that both
// leads etcd and runs the controllers.
func LoseLeader(hosts []*Host, end func(*Host)) Failover {
	hosts[0].t.Helper()
	victim := LeaseHolder(hosts...)
	for _, m := range victim.Status().Members {
		if leader := Leader(hosts...); m.Name == victim.Name && leader != victim {
			leader.Must("etcdctl", "move-leader", m.ID.String())
		}
	}
	load := StartLoad(hosts...)
	for _, h := range hosts {
		load.AwaitWrites(h, 50, time.Time{})
	}

	began := time.Now()
	end(victim)
	gone := time.Now()
	f := Failover{Victim: victim}
	survivors := Without(hosts, victim)
	survivors[0].AwaitControllers("after-" + began.Format("150405"))
	f.Controllers = time.Since(began)
	for _, h := range survivors {
		load.AwaitWrites(h, 50, gone)
		f.Writes = max(f.Writes, load.LongestPause(h, began))
	}
	f.Lost, f.Acked = load.Lost(survivors[0]), len(load.Acked())
	return f
}
