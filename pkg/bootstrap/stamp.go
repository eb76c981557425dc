package bootstrap

import (
	"errors"
	"io/fs"
	"os"
	"regexp"

	"skerry/pkg/datadir"
	"skerry/pkg/etcd"
)

const stampPrefix = "joined-"

var stampName = regexp.MustCompile(`^` + stampPrefix + `[0-9a-f]{12}$`)

// Stamp records that this server has joined a cluster. Its version is that of the data
// directory's whole layout.
type Stamp struct {
	ClusterID string `json:"clusterID"`
	// Generation is the revision at which the cluster was last restored, or 0.
	Generation int64 `json:"generation"`
	// External says that the cluster lives in an external datastore.
	External bool `json:"external,omitempty"`
	// ServerID stands in for a member's ID on such a cluster.
	ServerID etcd.ID `json:"serverID,omitempty"`
	// Removed says that the cluster has removed this server's member.
	Removed bool `json:"removed,omitempty"`

	// TokenDigest is the end of the file's name.
	TokenDigest string `json:"-"`
}

// FormatVersion implements datadir.Record.
func (Stamp) FormatVersion() int { return 1 }

// StampNames lists the stamps in a data directory, of which there is one at most unless a
// person has copied it.
func StampNames(dir datadir.Dir) ([]string, error) {
	entries, err := os.ReadDir(dir.DB())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var names []string
	for _, e := range entries {
		if stampName.MatchString(e.Name()) {
			names = append(names, e.Name())
		}
	}
	return names, nil
}

// ReadStamp returns the stamp, under whichever token's name it is, or nil.
func ReadStamp(dir datadir.Dir) (*Stamp, error) {
	names, err := StampNames(dir)
	if err != nil || len(names) == 0 {
		return nil, err
	}
	stamp, err := datadir.ReadRecord[Stamp](dir.DB(names[0]))
	if stamp != nil {
		stamp.TokenDigest = names[0][len(stampPrefix):]
	}
	return stamp, err
}

// Write stores the stamp as the only one. At no moment is there none.
func (s Stamp) Write(dir datadir.Dir) error {
	names, err := StampNames(dir)
	if err != nil {
		return err
	}
	path := dir.DB(stampPrefix + s.TokenDigest)
	for _, name := range names {
		if old := dir.DB(name); old != path {
			if err := datadir.Move(old, path); err != nil {
				return err
			}
		}
	}
	return datadir.WriteRecord(path, s)
}

// Conclude writes the stamp, which ends the unfinished work.
func (s Stamp) Conclude(dir datadir.Dir) error {
	if err := s.Write(dir); err != nil {
		return err
	}
	return datadir.Remove(dir.Unfinished())
}
