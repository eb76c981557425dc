package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"skerry/pkg/bootstrap"
	"skerry/pkg/config"
	"skerry/pkg/datadir"
	"skerry/pkg/etcd"
	"skerry/pkg/join"
	"skerry/pkg/token"
)

const (
	// revisionLead is more than a cluster writes after any snapshot worth restoring.
	revisionLead = 1_000_000_000
	// clockSlack is the difference between two good clocks.
	clockSlack = time.Minute
	// buildRoom is the new member's log.
	buildRoom = 128 << 20
)

// Request says what to restore, and onto which host.
type Request struct {
	Dir datadir.Dir
	// Path is the snapshot. If it is empty the source is the stopped member itself: a reset.
	Path string
	// Token may be zero if the data directory has one.
	Token  token.Token
	Wishes config.Wishes
	// Self is the name and peer URL of the new member.
	Self etcd.Peer
	// Force restores although the snapshot's cluster still has quorum.
	Force bool
	// Confirm, if set, may object before an existing member is replaced.
	Confirm  func() error
	Progress Progress
	Log      *zap.Logger
	Now      time.Time
}

// Outcome describes a restore.
type Outcome struct {
	ClusterID string
	Revision  int64
	// Others are the cluster's other servers, which must join again.
	Others []string
	// Kept lists where the replaced data went.
	Kept []string
}

// Restore makes the data directory that of the cluster's only server. It verifies everything and
// builds the new member on the side before it moves anything.
func Restore(ctx context.Context, req Request) (Outcome, error) {
	lock, err := req.Dir.Lock()
	if err != nil {
		return Outcome{}, err
	}
	defer lock.Release()
	state, err := req.inspect()
	if err != nil {
		return Outcome{}, err
	}

	if err := datadir.Remove(req.Dir.Staging()); err != nil {
		return Outcome{}, err
	}
	unmake, err := datadir.Provisional(req.Dir.Staging())
	if err != nil {
		return Outcome{}, err
	}
	outcome, err := req.stage(ctx, state)
	if err == nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		_ = os.RemoveAll(req.Dir.Staging())
		unmake()
		return Outcome{}, err
	}

	// From this record on, the restore is finished by whoever next opens the data directory.
	work := bootstrap.Unfinished{Work: bootstrap.Restoring, Began: req.Now, TokenDigest: req.Token.Digest(), Generation: outcome.Revision}
	if err := datadir.WriteRecord(req.Dir.Unfinished(), work); err != nil {
		return Outcome{}, err
	}
	if err := FinishRestore(req.Dir, work); err != nil {
		return Outcome{}, fmt.Errorf("%w; mend that, and `skerry server` will finish the restore", err)
	}
	for _, path := range []string{req.Dir.ReplacedEtcd(work.Began), req.Dir.ReplacedSecrets(work.Began)} {
		if datadir.Exists(path) {
			outcome.Kept = append(outcome.Kept, path)
		}
	}
	return outcome, nil
}

// inspect reads the data directory, refuses what cannot be restored onto, and settles the token.
func (req *Request) inspect() (bootstrap.State, error) {
	if work, _ := datadir.ReadRecord[bootstrap.Unfinished](req.Dir.Unfinished()); work != nil && work.Work == bootstrap.Restoring {
		if err := FinishRestore(req.Dir, *work); err != nil {
			return bootstrap.State{}, err
		}
	}
	// Damage here is a reason to restore, not an obstacle.
	state, err := bootstrap.ReadState(req.Dir)
	switch {
	case datadir.IsNewerFormat(err) || errors.Is(err, os.ErrPermission):
		return state, err
	case state.Stamp != nil && state.Stamp.External:
		return state, ErrExternal
	case req.Path == "" && !etcd.HasMember(req.Dir.Etcd()):
		return state, fmt.Errorf("there is no etcd member in %s to reset; check --data-dir, or restore a snapshot with `skerry etcd-snapshot restore FILE`", req.Dir)
	case req.Path == "" && (state.Unfinished != nil || state.Stamp != nil && state.Stamp.Removed):
		return state, errors.New("this server has not finished joining, or was removed, so its data is not the cluster's; reset a server that votes, or restore a snapshot")
	case datadir.IsMountPoint(req.Dir.Etcd(), req.Dir.DB()):
		return state, fmt.Errorf("%s is a mount point, so it cannot be set aside; mount that disk at %s instead", req.Dir.Etcd(), req.Dir.DB())
	case !req.Token.IsZero():
		return state, nil
	case state.Secrets != nil:
		req.Token = state.Secrets.Token()
		return state, nil
	case !datadir.Exists(req.Dir.Token()):
		return state, errors.New("a snapshot opens only with its cluster's token; give --token, --token-file or SKERRY_TOKEN")
	}
	req.Token, err = config.ReadToken(req.Dir.Token(), token.Server)
	return state, err
}

// stage checks the source and builds the new member and its secrets in the staging directory.
func (req *Request) stage(ctx context.Context, state bootstrap.State) (Outcome, error) {
	source, shown, err := req.source(ctx)
	if err != nil {
		return Outcome{}, err
	}
	if err := verify(ctx, source, shown, req.Progress); err != nil {
		return Outcome{}, err
	}
	c, err := readContents(source, shown, req.Token)
	if err != nil {
		return Outcome{}, err
	}
	if err := req.check(ctx, c, state.Peers); err != nil {
		return Outcome{}, err
	}

	// A database that cannot be read has no revision to stay ahead of; the clock covers it.
	local, _ := etcd.ReadRevision(etcd.DBFile(req.Dir.Etcd()))
	outcome := Outcome{ClusterID: c.secrets.Bundle.ClusterID, Revision: restoredRevision(req.Now, c.revision, local)}
	for _, s := range c.servers {
		if s.Name != req.Self.Name && !slices.Contains(outcome.Others, s.Name) {
			outcome.Others = append(outcome.Others, s.Name)
		}
	}
	slices.Sort(outcome.Others)
	if req.Confirm != nil && etcd.HasRemains(req.Dir.Etcd()) {
		if err := req.Confirm(); err != nil {
			return Outcome{}, err
		}
	}

	if err := needRoomFor(source, req.Dir.Staging(), 1); err != nil {
		return Outcome{}, err
	}
	if err := etcd.BuildMember(source, req.Dir.Staging(stagedMember), req.Self, outcome.Revision, req.Log); err != nil {
		return Outcome{}, fmt.Errorf("building the new member: %w", err)
	}
	if err := datadir.SyncTree(req.Dir.Staging(stagedMember)); err != nil {
		return Outcome{}, err
	}
	return outcome, datadir.WriteRecord(req.Dir.Staging(stagedSecrets), c.secrets)
}

// restoredRevision is ahead of every revision that a client can have seen, or that client would
// keep its stale cache. The clock covers what other servers wrote, and earlier restores.
func restoredRevision(now time.Time, snapshot, local int64) int64 {
	return max(now.UnixMicro(), snapshot+revisionLead, local+revisionLead)
}

// source returns the path of a plain snapshot, and what to call it in messages.
func (req *Request) source(ctx context.Context) (path, shown string, err error) {
	path = req.Dir.Staging("snapshot")
	switch {
	case req.Path == "":
		if err := needRoomFor(etcd.DBFile(req.Dir.Etcd()), req.Dir.Staging(), 2); err != nil {
			return "", "", err
		}
		scratch := req.Dir.Staging("copy")
		defer os.RemoveAll(scratch)
		return path, "this server's data", writeNew(path, func(w io.Writer) error {
			return etcd.SnapshotStopped(ctx, req.Dir.Etcd(), scratch, w, req.Log)
		})
	case isZip(req.Path):
		return path, req.Path, unpack(ctx, req.Path, path, req.Progress)
	default:
		return req.Path, req.Path, nil
	}
}

func needRoomFor(file, dir string, copies int64) error {
	stat, err := os.Stat(file)
	if err != nil {
		return err
	}
	return datadir.NeedSpace(dir, copies*stat.Size()+buildRoom)
}

func (req *Request) check(ctx context.Context, c contents, knownPeers []bootstrap.Server) error {
	if req.Now.Add(clockSlack).Before(c.taken) {
		return fmt.Errorf("this host's clock says %s, which is before the data was saved at %s; set the clock, or revisions could go back",
			req.Now.UTC().Format(time.RFC3339), c.taken.UTC().Format(time.RFC3339))
	}
	if err := req.Wishes.CheckAgainst(c.secrets.Bundle.Settings); err != nil {
		return err
	}
	if req.Force {
		return nil
	}
	live, err := withQuorum(ctx, c.secrets.Bundle, slices.Concat(c.servers, knownPeers))
	if err == nil && len(live) > 0 {
		return fmt.Errorf("this cluster is still running, with quorum, on %s, and a restore would make a second one with the same credentials; "+
			"stop those servers first, join them instead, or use `skerry etcd-snapshot restore --force`", strings.Join(live, ", "))
	}
	return err
}

// withQuorum names the servers of this cluster that have quorum right now.
func withQuorum(ctx context.Context, b bootstrap.Bundle, servers []bootstrap.Server) ([]string, error) {
	client, err := join.NewBundleClient(b, "restore")
	if err != nil {
		return nil, err
	}
	var names []string
	for _, answer := range client.Survey(ctx, servers) {
		if answer != nil && answer.Quorum && answer.ClusterID == b.ClusterID {
			names = append(names, answer.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
