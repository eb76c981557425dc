package testbed

import (
	"net"
	"sync"

	"github.com/miekg/dns"
)

// Resolver runs a DNS server on port 53 of one of the host's addresses. It knows one name.
func (h *Host) Resolver(listen, name, address string) {
	h.t.Helper()
	var conn net.PacketConn
	must(h.t, h.network().enter([]string{"net"}, func() (err error) {
		conn, err = net.ListenPacket("udp4", listen+":53")
		return err
	}))
	server := dns.Server{PacketConn: conn, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		reply := new(dns.Msg).SetReply(query)
		switch q := query.Question[0]; {
		case q.Name != name:
			reply.Rcode = dns.RcodeNameError
		case q.Qtype == dns.TypeA:
			reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: 5}, A: net.ParseIP(address)}}
		}
		_ = w.WriteMsg(reply) // the client asks again
	})}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.ActivateAndServe() }) // closing its socket ends it
	h.t.Cleanup(func() {
		_ = conn.Close()
		serving.Wait()
	})
}
