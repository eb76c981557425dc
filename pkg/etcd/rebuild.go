package etcd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.etcd.io/etcd/server/v3/embed"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"
)

// BuildMember makes, in the new directory dir, the only member of a new etcd cluster. It holds the
// snapshot's keys at the given revision, with everything before that marked as compacted.
func BuildMember(snapshotPath, dir string, self Peer, revision int64, log *zap.Logger) error {
	var last int64
	if err := view(snapshotPath, func(keys, _ *bolt.Bucket) error { last = lastKeyRevision(keys); return nil }); err != nil {
		return err
	}
	err := snapshot.NewV3(log).Restore(snapshot.RestoreConfig{
		SnapshotPath:   snapshotPath,
		OutputDataDir:  dir,
		Name:           self.Name,
		PeerURLs:       []string{self.URL},
		InitialCluster: self.Name + "=" + self.URL,
		// With the old token and address the IDs would be the old ones, and old peers would
		// exchange raft messages with a different log.
		InitialClusterToken: rand.Text(),
		RevisionBump:        uint64(revision - last),
		MarkCompacted:       true,
	})
	if err != nil {
		return err
	}
	return clearAlarms(DBFile(dir))
}

// clearAlarms drops alarms about members that no longer exist, which would block writes for good.
func clearAlarms(path string) error {
	db, err := bolt.Open(path, 0o600, &bolt.Options{NoFreelistSync: true})
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bolt.Tx) error {
		if tx.Bucket(schema.Alarm.Name()) == nil {
			return nil
		}
		return tx.DeleteBucket(schema.Alarm.Name())
	})
	return errors.Join(err, db.Close())
}

// SnapshotStopped writes a snapshot of the stopped member in dir, which it leaves untouched. The
// newest writes may be in the log alone, so a copy in scratch is run, cut off from everything.
func SnapshotStopped(ctx context.Context, dir, scratch string, w io.Writer, log *zap.Logger) error {
	if err := os.CopyFS(etcddir.ToMemberDir(scratch), os.DirFS(etcddir.ToMemberDir(dir))); err != nil {
		return fmt.Errorf("copying the member: %w", err)
	}
	if err := commitWholeLog(etcddir.ToWALDir(scratch), log); err != nil {
		return fmt.Errorf("reading the member's log: %w", err)
	}
	cfg := embed.NewConfig()
	cfg.Dir, cfg.ForceNewCluster = scratch, true
	// It listens nowhere, and has no certificate with which to call its old peers.
	cfg.ListenPeerUrls, cfg.ListenClientUrls = nil, nil
	// Replaying the log under a smaller quota than the member had would turn writes into errors.
	cfg.QuotaBackendBytes = -1
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(log)
	e, err := embed.StartEtcd(cfg)
	if err != nil {
		return fmt.Errorf("starting a copy of the member: %w", err)
	}
	defer e.Close()
	select {
	case <-e.Server.ReadyNotify():
		return writeSnapshot(e.Server.Backend(), w, func(int64) {})
	case <-e.Server.StopNotify():
		return ErrRemoved
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// commitWholeLog marks every entry of the log as committed. etcd syncs an entry before it
// acknowledges it, but not the commit index, and ForceNewCluster drops all past that index.
func commitWholeLog(dir string, log *zap.Logger) error {
	err := raiseCommit(dir, log)
	if errors.Is(err, io.ErrUnexpectedEOF) && wal.Repair(log, dir) {
		// The crash tore the last record, which therefore was never acknowledged.
		err = raiseCommit(dir, log)
	}
	return err
}

func raiseCommit(dir string, log *zap.Logger) error {
	snapshots, err := wal.ValidSnapshotEntries(log, dir)
	if err != nil {
		return err
	}
	if len(snapshots) == 0 {
		return errors.New("it has no starting point")
	}
	w, err := wal.Open(log, dir, snapshots[len(snapshots)-1])
	if err != nil {
		return err
	}
	_, state, entries, err := w.ReadAll()
	if err == nil && state != nil && len(entries) > 0 {
		state.Commit = new(max(state.GetCommit(), entries[len(entries)-1].GetIndex()))
		err = w.Save(state, nil)
	}
	return errors.Join(err, w.Close())
}
