package registrar

import (
	"context"
	"maps"
	"slices"

	"skerry/pkg/bootstrap"
	"skerry/pkg/config"
)

// switches is what is turned off in the cluster. A name that any server is given stays off, on
// servers that join later too, until a server that had it starts without it.
type switches struct {
	Disabled config.Disabled `json:"disabled"`
	// Given is what each server last started with.
	Given map[string]config.Disabled `json:"given"`
}

func (switches) FormatVersion() int { return 1 }

// after returns the switches once a server has started with these.
func (s switches) after(server string, given config.Disabled, servers []bootstrap.Server) switches {
	next := switches{Given: map[string]config.Disabled{}}
	for _, other := range servers {
		if names := s.Given[other.Name]; other.Name != server && len(names) > 0 {
			next.Given[other.Name] = names
		}
	}
	if len(given) > 0 {
		next.Given[server] = given
	}
	next.Disabled = slices.DeleteFunc(slices.Clone(s.Disabled), s.Given[server].Has)
	for names := range maps.Values(next.Given) {
		next.Disabled = next.Disabled.With(names)
	}
	return next
}

// Disabled returns what is turned off in the cluster.
func (b *Backend) Disabled(ctx context.Context) (config.Disabled, error) {
	s, _, err := read[switches](ctx, b.Etcd, bootstrap.DisabledKey)
	if s == nil {
		return nil, err
	}
	return s.Disabled, nil
}

// Announce records what a server was given. It writes nothing when that is what it had before,
// so that a server starts on a full datastore.
func (b *Backend) Announce(ctx context.Context, server string, given config.Disabled) error {
	old, _, err := read[switches](ctx, b.Etcd, bootstrap.DisabledKey)
	if old == nil {
		old = &switches{}
	}
	if err != nil || slices.Equal(old.Given[server], given) {
		return err
	}
	servers, err := b.Servers(ctx)
	if err != nil {
		return err
	}
	return update(ctx, b.Etcd, bootstrap.DisabledKey, func(old *switches) (switches, error) {
		if old == nil {
			old = &switches{}
		}
		return old.after(server, given, servers), nil
	})
}
