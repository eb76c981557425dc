package join

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"
)

// CheckFromPeerPort is Check with the candidate's peer port answering the cluster's call back.
// It then makes sure of the other direction.
func (c Client) CheckFromPeerPort(ctx context.Context, candidate Candidate) (Welcome, error) {
	listener, err := net.Listen("tcp", hostPort(candidate.PeerURL))
	if err != nil {
		return Welcome{}, Refuse("cannot open etcd's peer port: %v; free it, or choose another --etcd-peer-port", err)
	}
	candidate.Nonce = rand.Text()
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_, _ = io.WriteString(conn, candidate.Nonce)
			_ = conn.Close()
		}
	}()
	welcome, err := c.Check(ctx, candidate)
	_ = listener.Close()
	<-answered
	if err != nil {
		return Welcome{}, err
	}
	for _, url := range welcome.Live {
		conn, err := dial(ctx, url)
		if err != nil {
			// Not a refusal: that server may have stopped this very moment.
			return Welcome{}, fmt.Errorf("this host cannot reach etcd's peer port at %s (%w); open that TCP port between all servers", hostPort(url), err)
		}
		_ = conn.Close()
	}
	return welcome, nil
}

// CallBack checks, from inside the cluster, that the candidate's peer address leads to the candidate.
func CallBack(ctx context.Context, candidate Candidate) error {
	conn, err := dial(ctx, candidate.PeerURL)
	if err == nil {
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(dialTimeout))
		said, _ := io.ReadAll(io.LimitReader(conn, int64(len(candidate.Nonce))))
		if string(said) == candidate.Nonce {
			return nil
		}
		err = errors.New("something else answers there")
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return Refuse("the cluster cannot reach this server's etcd peer port at %s (%v); open that TCP port between all servers, or give a --node-ip that they can reach",
		hostPort(candidate.PeerURL), err)
}

func hostPort(url string) string { return strings.TrimPrefix(url, "https://") }

func dial(ctx context.Context, url string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", hostPort(url))
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	return conn, err
}
