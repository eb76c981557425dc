package etcd

import (
	"context"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"google.golang.org/grpc"
)

// orphanGrace is how long a write from before an election may still take after it.
const orphanGrace = time.Second

// orphanedWrites ends the wait of writes that were sent to a leader which then died. etcd would
// hold each for seven seconds before it says that the outcome is unknown, though a new leader takes
// writes after about two. This gives the same answer sooner.
type orphanedWrites struct {
	mu sync.Mutex
	// era ends shortly after the next election.
	era context.Context
	end context.CancelFunc
}

func newOrphanedWrites() *orphanedWrites {
	o := &orphanedWrites{}
	o.era, o.end = context.WithCancel(context.Background())
	return o
}

func (o *orphanedWrites) watch(server *etcdserver.EtcdServer) {
	for {
		select {
		case <-server.LeaderChangedNotify():
		case <-server.StoppingNotify():
			return
		}
		o.mu.Lock()
		time.AfterFunc(orphanGrace, o.end)
		o.era, o.end = context.WithCancel(context.Background())
		o.mu.Unlock()
	}
}

func (o *orphanedWrites) intercept(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	switch request.(type) {
	case *pb.TxnRequest, *pb.PutRequest, *pb.DeleteRangeRequest, *pb.LeaseGrantRequest:
	default:
		return handle(ctx, request)
	}
	o.mu.Lock()
	era := o.era
	o.mu.Unlock()
	limited, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(era, cancel)()
	response, err := handle(limited, request)
	if err != nil && era.Err() != nil && ctx.Err() == nil {
		return nil, rpctypes.ErrGRPCTimeoutDueToLeaderFail
	}
	return response, err
}
