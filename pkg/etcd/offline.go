package etcd

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"google.golang.org/protobuf/proto"

	"skerry/pkg/datadir"
)

// DBFile is the database inside a member's data directory.
func DBFile(dir string) string { return etcddir.ToBackendFileName(dir) }

// HasMember reports whether dir holds both halves of a member, its log and its database. With
// only one of them, etcd would fail or start a new cluster.
func HasMember(dir string) bool {
	db, err := os.Stat(DBFile(dir))
	return err == nil && db.Size() > 0 && wal.Exist(etcddir.ToWALDir(dir))
}

// HasRemains reports whether dir holds anything of a member.
func HasRemains(dir string) bool {
	_, err := os.Lstat(etcddir.ToMemberDir(dir))
	return err == nil
}

// view opens a database or a snapshot read-only, and turns the faults of a damaged one into errors.
func view(path string, read func(keys, meta *bolt.Bucket) error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("the database is damaged: %v", r)
		}
	}()
	db, err := bolt.Open(path, 0o400, &bolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return err
	}
	defer db.Close()
	return db.View(func(tx *bolt.Tx) error {
		keys, meta := tx.Bucket(schema.Key.Name()), tx.Bucket(schema.Meta.Name())
		if keys == nil || meta == nil {
			return errors.New("it is not an etcd database")
		}
		return read(keys, meta)
	})
}

// ReadRevision returns the revision of a stopped member's database, or of a snapshot.
func ReadRevision(path string) (int64, error) {
	var revision int64
	err := view(path, func(keys, meta *bolt.Bucket) error {
		revision = lastKeyRevision(keys)
		if compacted := meta.Get(schema.ScheduledCompactKeyName); compacted != nil {
			revision = max(revision, mvcc.BytesToRev(compacted).Main)
		}
		return nil
	})
	return revision, err
}

func lastKeyRevision(keys *bolt.Bucket) int64 {
	last, _ := keys.Cursor().Last()
	if last == nil {
		return 0
	}
	return mvcc.BytesToRev(last).Main
}

// ReadPrefix returns the current keys under a prefix, from a stopped member's database or a snapshot.
func ReadPrefix(path, prefix string) (map[string][]byte, error) {
	found := map[string][]byte{}
	err := view(path, func(keys, _ *bolt.Bucket) error {
		// The key is an entry's first field, so most entries are passed over undecoded.
		head, needle := len(prefix)+8, []byte(prefix)
		return keys.ForEach(func(revision, entry []byte) error {
			if !bytes.Contains(entry[:min(head, len(entry))], needle) {
				return nil
			}
			var kv mvccpb.KeyValue
			if err := proto.Unmarshal(entry, &kv); err != nil {
				return fmt.Errorf("the database is damaged: %w", err)
			}
			if key := string(kv.Key); mvcc.IsTombstone(revision) {
				delete(found, key)
			} else if strings.HasPrefix(key, prefix) {
				found[key] = kv.Value
			}
			return nil
		})
	})
	return found, err
}

// MoveMember moves a member's files to another data directory. dir itself stays, since it may be
// a link or a mount.
func MoveMember(dir, to string) error {
	return datadir.Move(etcddir.ToMemberDir(dir), etcddir.ToMemberDir(to))
}

// RemoveMemberFiles empties a data directory of its member.
func RemoveMemberFiles(dir string) error { return datadir.Remove(etcddir.ToMemberDir(dir)) }
