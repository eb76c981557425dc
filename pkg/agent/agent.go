// Package agent assembles a node from its components, for `skerry agent` and for a server. It is
// wiring only.
package agent

import (
	"context"
	"net/netip"
	"os"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"skerry/pkg/config"
	"skerry/pkg/datadir"
	"skerry/pkg/hostnet"
	"skerry/pkg/join"
	"skerry/pkg/logging"
	"skerry/pkg/memory"
	"skerry/pkg/node/member"
	"skerry/pkg/pki"
	"skerry/pkg/supervisor"
	"skerry/pkg/version"
)

// Run runs an agent until ctx ends, or the cluster refuses it.
func Run(ctx context.Context, cfg config.Agent, logs *logging.Stream) error {
	logs.CaptureGlobals("agent")
	hostnet.AwaitNetwork(ctx, cfg.DataDir, (&logging.Waiting{Log: logs.For("agent")}).Say)
	n, err := ForAgent(cfg, logs)
	if err != nil {
		return err
	}
	if err := n.CheckSettings(); err != nil {
		return err
	}
	if os.Geteuid() != 0 {
		return n.checkHost(ctx)
	}
	lock, err := cfg.DataDir.Lock()
	if err != nil {
		return err
	}
	defer lock.Release()
	if err := n.member.Open(); err != nil {
		return err
	}
	if err := n.checkHost(ctx); err != nil {
		return err
	}
	memory.Tune()
	notifier, log := supervisor.TakeNotifier(), logs.For("agent")
	n.started = func() {
		log.Infof("skerry %s is running the node %s", version.Current(), cfg.Node.Name)
		notifier.Send(daemon.SdNotifyReady)
		time.AfterFunc(memory.SettleTime, func() {
			logs.SetUp(true)
			memory.Release()
		})
	}
	defer context.AfterFunc(ctx, func() {
		logs.SetUp(false)
		notifier.Send(daemon.SdNotifyStopping)
	})()
	if err := n.run(ctx); ctx.Err() == nil {
		return err
	}
	log.Info("Stopped; the pods keep running")
	return nil
}

// ForAgent returns the node of an agent, which has done nothing yet.
func ForAgent(cfg config.Agent, logs *logging.Stream) (*Node, error) {
	if err := CheckUpgrade(cfg.DataDir); err != nil {
		return nil, err
	}
	before, _ := cfg.DataDir.ReadLocalNode() // a damaged one is written again
	if before == nil {
		before = &datadir.LocalNode{}
	}
	n := New(cfg.DataDir, cfg.Node, hostnet.NodeIP(cfg.Node.IP, before.IP, cfg.Node.FlannelIface), logs)
	n.member.URLs, n.member.Token = cfg.JoinURLs, cfg.Token
	if view, _ := member.Remembered(cfg.DataDir); view != nil {
		n.SetCluster(view.Settings, view.Disabled)
	}
	return n, nil
}

// New returns a node that has done nothing yet.
func New(dir datadir.Dir, cfg config.Node, ip netip.Addr, logs *logging.Stream) *Node {
	n := &Node{dir: dir, cfg: cfg, ip: ip, files: pki.NodeFiles{Dir: dir}, logs: logs, log: logs.For("node"), started: func() {}}
	n.member = member.Member{Files: n.files, Name: cfg.Name, IP: ip, Now: time.Now, Log: n.log, Accept: n.accept}
	return n
}

// accept checks the host again, now that the cluster's settings are known.
func (n *Node) accept(ctx context.Context, view join.View) error {
	n.SetCluster(view.Settings, view.Disabled)
	return n.checkHost(ctx)
}

// retryEvery is how soon a server notices that its host has been mended.
const retryEvery = 15 * time.Second

// RunOnServer runs a server's own node until ctx ends. Nothing that is wrong with the node may cost
// the cluster a server, so it says what is, once, and keeps trying.
func (n *Node) RunOnServer(ctx context.Context, own join.Client) {
	n.member.Own = &own
	var said string
	for {
		err := n.member.Open()
		if err == nil {
			err = n.checkHost(ctx)
		}
		if err == nil {
			err = n.run(ctx)
		}
		if ctx.Err() != nil {
			return
		}
		if err.Error() != said {
			said = err.Error()
			n.log.Warnf("This server runs no node: %s", said)
		}
		if os.Geteuid() != 0 || supervisor.Sleep(ctx, retryEvery) != nil {
			return
		}
	}
}
