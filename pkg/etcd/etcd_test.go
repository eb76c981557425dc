package etcd

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
)

func TestUnsupportedArchitectureIsRefusedUnlessNamed(t *testing.T) {
	if err := CheckArch("arm", "386"); !strings.Contains(fmt.Sprint(err), "ETCD_UNSUPPORTED_ARCH=arm") {
		t.Errorf("arm: %v", err)
	}
	for _, c := range [][2]string{{"amd64", ""}, {"arm64", ""}, {"riscv64", "riscv64"}} {
		if err := CheckArch(c[0], c[1]); err != nil {
			t.Error(err)
		}
	}
}

// After a kill the log is ahead of its commit index, and the entries between may be acknowledged.
func TestResetCommitsTheWholeLog(t *testing.T) {
	dir, log := filepath.Join(t.TempDir(), "wal"), zap.NewNop()
	w, err := wal.Create(log, dir, nil)
	if err != nil {
		t.Fatal(err)
	}
	var entries []*raftpb.Entry
	for i := range uint64(3) {
		entries = append(entries, &raftpb.Entry{Term: new(uint64(1)), Index: new(i + 1)})
	}
	if err := w.Save(&raftpb.HardState{Term: new(uint64(1)), Commit: new(uint64(2))}, entries); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	if err := commitWholeLog(dir, log); err != nil {
		t.Fatal(err)
	}
	if state, err := wal.Verify(log, dir, &walpb.Snapshot{}); err != nil || state.GetCommit() != 3 {
		t.Errorf("the commit index is %d, %v", state.GetCommit(), err)
	}
}
