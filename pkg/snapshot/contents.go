package snapshot

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"skerry/pkg/bootstrap"
	"skerry/pkg/datadir"
	"skerry/pkg/etcd"
	"skerry/pkg/token"
)

// contents is what a restore reads from a verified snapshot.
type contents struct {
	revision int64
	// taken is the latest time that the snapshot is known not to precede.
	taken   time.Time
	secrets bootstrap.Secrets
	servers []bootstrap.Server
}

func readContents(path, shown string, t token.Token) (contents, error) {
	var c contents
	keys, err := etcd.ReadPrefix(path, bootstrap.KeyPrefix)
	if err == nil {
		c.revision, err = etcd.ReadRevision(path)
	}
	if err != nil {
		return contents{}, fmt.Errorf("cannot read %s: %w", shown, err)
	}
	sealed, found := bootstrap.SealedIn(keys)
	if !found {
		return contents{}, fmt.Errorf("%s is an etcd snapshot, but not of a skerry cluster: it holds no bundle", shown)
	}
	c.secrets, err = sealed.Open(t)
	switch {
	case errors.Is(err, bootstrap.ErrWrongToken) || errors.Is(err, bootstrap.ErrOtherCluster):
		return contents{}, fmt.Errorf("the token does not open %s; give --token the server token of the cluster that it was taken from", shown)
	case err != nil:
		return contents{}, fmt.Errorf("cannot read %s: %w", shown, err)
	}

	// The file's name is not asked, since a person may have chosen it.
	inside, _ := datadir.Decode[bootstrap.SnapshotTime](keys[bootstrap.SnapshotTimeKey])
	c.taken = slices.MaxFunc([]time.Time{c.secrets.Bundle.Founded, inside.Time}, time.Time.Compare)
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if server, err := datadir.Decode[bootstrap.Server](keys[key]); err == nil && strings.HasPrefix(key, bootstrap.ServersPrefix) {
			c.servers = append(c.servers, server)
		}
	}
	return c, nil
}
