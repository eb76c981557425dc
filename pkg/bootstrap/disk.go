package bootstrap

import (
	"time"

	"skerry/pkg/datadir"
	"skerry/pkg/etcd"
)

// Work is a change to the data directory that takes more than one step.
type Work string

// The kinds of work.
const (
	Founding  Work = "found"
	Joining   Work = "join"
	Restoring Work = "restore"
	Attaching Work = "attach"
)

// Unfinished is written before such work first changes anything, and removed after the stamp.
type Unfinished struct {
	Work  Work      `json:"work"`
	Began time.Time `json:"began"`
	// TokenDigest names the stamp to come.
	TokenDigest string `json:"tokenDigest,omitempty"`
	Generation  int64  `json:"generation,omitempty"`

	// Password is a founder's generated one, which is safe here before anything is sealed with it.
	Password string `json:"password,omitempty"`
	// Servers are the URLs through which a join began.
	Servers []string `json:"servers,omitempty"`
	// MayVote is set before a learner first asks for promotion. Until then its data can be dropped.
	MayVote bool `json:"mayVote,omitempty"`
}

// FormatVersion implements datadir.Record.
func (Unfinished) FormatVersion() int { return 1 }

// State is the records in a data directory. Each is nil if it is missing.
type State struct {
	Dir        datadir.Dir
	Unfinished *Unfinished
	Stamp      *Stamp
	Secrets    *Secrets
	Peers      []Server
}

// ReadState reads a data directory, and changes nothing.
func ReadState(dir datadir.Dir) (State, error) {
	s := State{Dir: dir}
	var err error
	if s.Stamp, err = ReadStamp(dir); err != nil {
		return State{}, err
	}
	if s.Unfinished, err = datadir.ReadRecord[Unfinished](dir.Unfinished()); err != nil {
		return State{}, err
	}
	if s.Secrets, err = readSecrets(dir); err != nil {
		return State{}, err
	}
	s.Peers, err = ReadPeers(dir)
	return s, err
}

// Disk reduces the state to what Decide needs.
func (s State) Disk() Disk {
	d := Disk{
		Path:       string(s.Dir),
		Member:     etcd.HasMember(s.Dir.Etcd()),
		Traces:     s.Secrets != nil || datadir.Exists(s.Dir.Token()) || etcd.HasRemains(s.Dir.Etcd()),
		KnownPeers: len(s.Peers) > 0,
	}
	if s.Unfinished != nil {
		d.Unfinished = s.Unfinished.Work
	}
	if s.Stamp != nil {
		d.Stamp, d.External, d.Removed = true, s.Stamp.External, s.Stamp.Removed
	}
	return d
}
