package snapshot

import (
	"fmt"
	"path/filepath"

	"skerry/pkg/bootstrap"
	"skerry/pkg/datadir"
	"skerry/pkg/pki"
)

const (
	stagedMember  = "etcd"
	stagedSecrets = "secrets.json"
)

// FinishRestore swaps the staged member and secrets in, and keeps what they replace. It can be
// cut off at any point and run again.
func FinishRestore(dir datadir.Dir, work bootstrap.Unfinished) error {
	secrets, err := datadir.ReadRecord[bootstrap.Secrets](dir.Staging(stagedSecrets))
	if err != nil {
		return err
	}
	if secrets == nil {
		return fmt.Errorf("a restore was cut off and its files in %s are gone; remove %s and restore again", dir.Staging(), dir.Unfinished())
	}
	// While the staged member is still there, nothing new has been put in place.
	if datadir.Exists(dir.Staging(stagedMember)) {
		moves, err := swapMoves(dir, work, *secrets)
		if err != nil {
			return err
		}
		for _, m := range moves {
			if err := datadir.Move(m.from, m.to); err != nil {
				return err
			}
		}
	}
	if err := secrets.Install(dir); err != nil {
		return err
	}
	// The old peers are no longer this server's, and must not be rejoined if its data is lost.
	if err := bootstrap.WritePeers(dir, nil); err != nil {
		return err
	}
	stamp := bootstrap.Stamp{ClusterID: secrets.Bundle.ClusterID, Generation: work.Generation, TokenDigest: work.TokenDigest}
	if err := stamp.Conclude(dir); err != nil {
		return err
	}
	return datadir.Remove(dir.Staging())
}

type move struct{ from, to string }

// swapMoves lists the renames that set the old data aside and put the staged member in its place.
func swapMoves(dir datadir.Dir, work bootstrap.Unfinished, secrets bootstrap.Secrets) ([]move, error) {
	aside := dir.ReplacedEtcd(work.Began)
	moves := []move{{dir.Etcd(), aside}}
	stamps, err := bootstrap.StampNames(dir)
	if err != nil {
		return nil, err
	}
	for _, name := range stamps {
		moves = append(moves, move{dir.DB(name), filepath.Join(aside, name)})
	}
	old, _ := datadir.ReadRecord[bootstrap.Secrets](dir.Secrets())
	same := old != nil && old.Bundle.ClusterID == secrets.Bundle.ClusterID && old.Password == secrets.Password &&
		pki.Files{Dir: dir}.CheckAgainst(secrets.Bundle.Roots) == nil
	if !same {
		for _, path := range []string{dir.Cred(), dir.TLS(), dir.Token(), dir.NodeToken(), dir.AgentToken(), dir.Peers()} {
			moves = append(moves, move{path, filepath.Join(dir.ReplacedSecrets(work.Began), filepath.Base(path))})
		}
	}
	return append(moves, move{dir.Staging(stagedMember), dir.Etcd()}), nil
}
