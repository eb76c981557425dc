package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"skerry/pkg/bootstrap"
	"skerry/pkg/datadir"
	"skerry/pkg/datastore"
	"skerry/pkg/etcd"
	"skerry/pkg/join"
	"skerry/pkg/supervisor"
	"skerry/pkg/token"
)

// prepareExternal loads the bundle from the datastore, or is the one to create it there.
func (s *Server) prepareExternal(ctx context.Context) (err error) {
	if s.store, err = datastore.Open(s.opts.Datastore, s.opts.Dir, s.opts.Member.Log); err != nil {
		return err
	}
	id := etcd.NewID()
	if s.state.Stamp != nil {
		id = s.state.Stamp.ServerID
	}
	s.id.Store(uint64(id))
	s.log.Infof("Starting %s on the external datastore", s.Name())
	return s.untilDatastoreAnswers(ctx, func(ctx context.Context) error {
		client, err := s.store.Reach(ctx)
		if errors.Is(err, datastore.ErrTLS) {
			return join.Refuse("%v", err)
		}
		if err != nil {
			return unreachable{err}
		}
		return s.attach(ctx, client)
	})
}

// unreachable marks an error that waiting may mend.
type unreachable struct{ error }

func (s *Server) untilDatastoreAnswers(ctx context.Context, try func(context.Context) error) error {
	for {
		attempt, cancel := context.WithTimeout(ctx, 3*callTimeout)
		err := try(attempt)
		cancel()
		if _, down := errors.AsType[unreachable](err); !down && !isUnavailable(err) && !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		if ctx.Err() == nil {
			s.waiting.Say(fmt.Sprintf("Waiting for the datastore: %v", err))
		}
		if err := supervisor.Sleep(ctx, retryAfter); err != nil {
			return err
		}
	}
}

func (s *Server) attach(ctx context.Context, client *clientv3.Client) error {
	sealed, found, err := readSealed(ctx, client)
	if err != nil {
		return fmt.Errorf("reading the datastore: %w", err)
	}
	if !found {
		if sealed, err = s.createInDatastore(ctx, client); err != nil {
			return err
		}
	}
	secrets, err := s.openSealed(sealed)
	if err != nil {
		// A racing founder has won, so the record of this one's attempt would only mislead.
		return errors.Join(err, s.dropLostAttempt(found))
	}
	if err := s.adopt(secrets); err != nil {
		return err
	}
	s.warnOfStrangeToken()
	return s.checkNameIsFree(ctx, client)
}

func (s *Server) dropLostAttempt(existedBefore bool) error {
	if existedBefore {
		return nil
	}
	return datadir.Remove(s.opts.Dir.Unfinished())
}

// createInDatastore offers a new bundle, and returns the one that the datastore ends up with.
func (s *Server) createInDatastore(ctx context.Context, client *clientv3.Client) (bootstrap.Sealed, error) {
	if s.state.Stamp != nil || s.state.Secrets != nil || s.opts.Token.IsFull() {
		return bootstrap.Sealed{}, errors.New("the datastore holds no skerry cluster, and this server or its token belongs to one; " +
			"check --datastore-endpoint, or restore the datastore from its backup")
	}
	foreign, err := client.Get(ctx, "/registry/", clientv3.WithPrefix(), clientv3.WithKeysOnly(), clientv3.WithLimit(1))
	if err != nil {
		return bootstrap.Sealed{}, err
	}
	// Those keys may be a racing founder's, whose bundle the next read finds.
	if len(foreign.Kvs) == 0 {
		if err := s.offerBundle(ctx, client); err != nil {
			return bootstrap.Sealed{}, err
		}
	}
	sealed, found, err := readSealed(ctx, client)
	if err == nil && !found {
		err = errors.New("the datastore holds a Kubernetes cluster that is not skerry's; give this one an etcd of its own")
	}
	return sealed, err
}

func (s *Server) offerBundle(ctx context.Context, client *clientv3.Client) error {
	secrets, work, err := s.newSecrets(bootstrap.Attaching)
	if err != nil {
		return err
	}
	sealed, err := secrets.Seal()
	if err != nil {
		return err
	}
	// A generated password must be on disk before the only key to the datastore depends on it.
	if work.Password != "" {
		if err := s.begin(work); err != nil {
			return err
		}
	}
	response, err := client.Txn(ctx).If(clientv3.Compare(clientv3.CreateRevision(bootstrap.BundleKey), "=", 0)).Then(putSealed(sealed)...).Commit()
	if err == nil && response.Succeeded {
		s.log.Info("Founded a new cluster in the datastore")
	}
	return err
}

func (s *Server) openSealed(sealed bootstrap.Sealed) (bootstrap.Secrets, error) {
	if own := s.state.Secrets; own != nil {
		if b, err := sealed.OpenBundle(own.Keyring); err != nil || b.ClusterID != own.Bundle.ClusterID {
			return bootstrap.Secrets{}, fmt.Errorf("the datastore holds another cluster than the one that %s belongs to; check --datastore-endpoint, or use another --data-dir", s.opts.Dir)
		}
		return *own, nil
	}
	t, err := s.knownToken()
	generated := errors.Is(err, bootstrap.ErrNoToken) && s.earlierPassword() != ""
	if generated {
		t, err = token.Parse(s.earlierPassword())
	}
	if err != nil {
		return bootstrap.Secrets{}, fmt.Errorf("the datastore already holds a cluster: %w", err)
	}
	secrets, err := sealed.Open(t)
	switch {
	case errors.Is(err, bootstrap.ErrWrongToken) && generated:
		return secrets, fmt.Errorf("another server has founded a cluster in the datastore: %w", bootstrap.ErrNoToken)
	case errors.Is(err, bootstrap.ErrWrongToken):
		return secrets, errors.New("the token's password is wrong for the cluster in the datastore; copy server/token from a server's data directory")
	case errors.Is(err, bootstrap.ErrOtherCluster):
		return secrets, errors.New("the token belongs to another cluster than the one in the datastore; check --datastore-endpoint")
	}
	return secrets, err
}

// checkNameIsFree refuses the name of a server that is running.
func (s *Server) checkNameIsFree(ctx context.Context, client *clientv3.Client) error {
	directory, err := readDirectory(ctx, client)
	if err != nil {
		return err
	}
	namesakes := slices.DeleteFunc(directory, func(e bootstrap.Server) bool { return e.Name != s.Name() || e.ID == s.ID() })
	asker, err := join.NewBundleClient(s.secrets.Bundle, s.Name())
	if err != nil {
		return err
	}
	for i, answer := range asker.Survey(ctx, namesakes) {
		if answer != nil && answer.ID == namesakes[i].ID {
			return fmt.Errorf("the cluster already has a running server named %s, at %s; give this one its own --node-name", s.Name(), namesakes[i].URL)
		}
	}
	return nil
}

func (s *Server) startExternal(ctx context.Context) error {
	relay, err := s.store.NewRelay(s.files)
	if err != nil {
		return err
	}
	s.loops.Go(func() { relay.Serve(s.background) })
	s.loops.Go(func() { s.store.Follow(s.background) })
	s.etcdURL = relay.URL()
	if s.client, err = etcd.NewLocalClient(s.etcdURL, s.files, s.opts.Member.Log); err != nil {
		return err
	}
	err = s.untilDatastoreAnswers(ctx, func(ctx context.Context) error {
		directory, err := readDirectory(ctx, s.client)
		if err != nil || slices.Contains(directory, s.entry()) {
			return err
		}
		for _, e := range directory {
			if e.Name == s.Name() && e.ID != s.ID() {
				err = errors.Join(err, s.unregister(ctx, e.ID))
			}
		}
		return errors.Join(err, s.register(ctx, s.entry()))
	})
	if err != nil {
		return fmt.Errorf("recording this server in the datastore: %w", err)
	}
	return s.stamp().Conclude(s.opts.Dir)
}

// externalServers lists the cluster's servers by name, or this one alone if the datastore is down.
func (s *Server) externalServers(ctx context.Context) []bootstrap.Server {
	ctx, cancel := context.WithTimeout(ctx, quorumTimeout)
	defer cancel()
	var servers []bootstrap.Server
	if s.started.Load() {
		servers, _ = readDirectory(ctx, s.client)
	}
	if !slices.Contains(servers, s.entry()) {
		servers = append(servers, s.entry())
	}
	slices.SortFunc(servers, func(a, b bootstrap.Server) int { return cmp.Compare(a.Name, b.Name) })
	return servers
}

// forget drops a server that is gone from the directory. The datastore's members are not skerry's to remove.
func (s *Server) forget(ctx context.Context, name string) error {
	named := slices.DeleteFunc(s.externalServers(ctx), func(e bootstrap.Server) bool { return e.Name != name })
	if len(named) == 0 {
		return join.Refuse("there is no skerry server named %q, and skerry doesn't manage the members of an external datastore; use etcdctl for those", name)
	}
	if s.ask(ctx, named)[0] != nil {
		return join.Refuse("%s is running; stop it first", name)
	}
	return s.unregister(ctx, named[0].ID)
}
