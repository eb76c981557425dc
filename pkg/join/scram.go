package join

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/xdg-go/scram"

	"skerry/pkg/bootstrap"
	"skerry/pkg/token"
)

// A short token names no authority, so each side proves to the other that it knows the password,
// with SCRAM-SHA-256-PLUS. Both messages travel on one TLS connection and the proofs are bound to
// it, so a relay in the middle gains nothing. The server's last message brings its authority.

// scramIterations is the only count that a client accepts. An impostor gets one proof to guess
// at offline, and must not be able to make the guesses cheap.
const scramIterations = 600_000

// bootstrapUser is followed by the ID of an expiring token.
const bootstrapUser = "bootstrap-"

func iterationsFor(user string) int {
	if strings.HasPrefix(user, bootstrapUser) {
		// These tokens are random, and the server derives their credentials at each login.
		return 4096
	}
	return scramIterations
}

type loginMessage struct {
	SCRAM   string `json:"scram"`
	CACerts string `json:"cacerts,omitempty"`
}

type loginKey struct{}

// login is the conversation that is open on one connection.
type login struct {
	mu           sync.Mutex
	conversation *scram.ServerConversation
}

// ConnContext gives a connection room for its login.
func (*Handler) ConnContext(ctx context.Context, _ net.Conn) context.Context {
	return context.WithValue(ctx, loginKey{}, &login{})
}

func derive(user, password, salt string) (scram.StoredCredentials, error) {
	c, err := scram.SHA256.NewClientUnprepped(user, password, "")
	if err != nil {
		return scram.StoredCredentials{}, err
	}
	return c.GetStoredCredentialsWithError(scram.KeyFactors{Salt: salt, Iters: iterationsFor(user)})
}

// lastingCredentials are derived at the first login, not at every start.
func lastingCredentials(secrets bootstrap.Secrets) map[token.Role]func() (scram.StoredCredentials, error) {
	all := map[token.Role]func() (scram.StoredCredentials, error){}
	for role, password := range map[token.Role]string{token.Server: secrets.Password, token.Agent: secrets.Bundle.AgentPassword} {
		all[role] = sync.OnceValues(func() (scram.StoredCredentials, error) {
			return derive(string(role), password, secrets.Bundle.ClusterID)
		})
	}
	return all
}

var errUnknownUser = errors.New("unknown user")

func (h *Handler) credentialsOf(r *http.Request, user string) (scram.StoredCredentials, error) {
	if lasting, ok := h.credentials[token.Role(user)]; ok {
		return lasting()
	}
	id, ok := strings.CutPrefix(user, bootstrapUser)
	if !ok {
		return scram.StoredCredentials{}, errUnknownUser
	}
	password, err := h.bootstrapPassword(r, id)
	if err != nil || password == "" {
		return scram.StoredCredentials{}, cmp.Or(err, errUnknownUser)
	}
	return derive(user, password, h.secrets.Bundle.ClusterID)
}

// beginLogin answers a client's first message. It returns nil when the login cannot go on.
func (h *Handler) beginLogin(w http.ResponseWriter, r *http.Request, hello string) *scram.ServerConversation {
	binding, err := scram.NewTLSExporterBinding(r.TLS)
	if err != nil {
		fail(w, http.StatusBadRequest, "a login needs TLS 1.3")
		return nil
	}
	var lookup error
	server, err := scram.SHA256.NewServer(func(user string) (stored scram.StoredCredentials, _ error) {
		stored, lookup = h.credentialsOf(r, user)
		return stored, lookup
	})
	if err != nil {
		reply(w, struct{}{}, err)
		return nil
	}
	conversation := server.NewConversationWithChannelBindingRequired(binding)
	switch challenge, err := conversation.Step(hello); {
	case errors.Is(lookup, errUnknownUser):
		if _, limited := h.failures.attempt(r.RemoteAddr, time.Now(), func() bool { return false }); limited {
			tooManyFailures(w)
		} else {
			unauthorized(w, "wrong credentials")
		}
	case lookup != nil:
		reply(w, struct{}{}, lookup)
	case err != nil:
		fail(w, http.StatusBadRequest, "a login starts with a SCRAM-SHA-256-PLUS message")
	default:
		reply(w, loginMessage{SCRAM: challenge}, nil)
		return conversation
	}
	return nil
}

func (h *Handler) login(w http.ResponseWriter, r *http.Request) {
	var in loginMessage
	if !decode(w, r, &in) {
		return
	}
	state := r.Context().Value(loginKey{}).(*login)
	state.mu.Lock()
	defer state.mu.Unlock()

	if state.conversation == nil {
		state.conversation = h.beginLogin(w, r, in.SCRAM)
		return
	}

	conversation := state.conversation
	state.conversation = nil
	var proof string
	ok, limited := h.failures.attempt(r.RemoteAddr, time.Now(), func() bool {
		proof, _ = conversation.Step(in.SCRAM)
		return conversation.Valid()
	})
	switch {
	case limited:
		tooManyFailures(w)
	case !ok:
		unauthorized(w, "wrong credentials")
	default:
		reply(w, loginMessage{SCRAM: proof, CACerts: string(h.secrets.Bundle.CACerts())}, nil)
	}
}

// proveMutually logs in at url with a short token, and returns the authority of a server that knows it.
func proveMutually(ctx context.Context, url, user, password string) (identity, error) {
	dialer := tls.Dialer{
		NetDialer: &net.Dialer{Timeout: dialTimeout},
		Config:    &tls.Config{InsecureSkipVerify: true, MinVersion: tls.VersionTLS13}, // SCRAM verifies the server
	}
	conn, err := dialer.DialContext(ctx, "tcp", strings.TrimPrefix(url, "https://"))
	if err != nil {
		return identity{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	replies := bufio.NewReader(conn)
	var date time.Time
	send := func(message string) (loginMessage, error) {
		request, err := newRequest(ctx, http.MethodPost, url+pathLogin, loginMessage{SCRAM: message})
		if err != nil {
			return loginMessage{}, err
		}
		if err := request.Write(conn); err != nil {
			return loginMessage{}, err
		}
		response, err := http.ReadResponse(replies, request)
		if err != nil {
			return loginMessage{}, err
		}
		defer response.Body.Close()
		date, _ = http.ParseTime(response.Header.Get("Date"))
		var out loginMessage
		return out, readJSON(url, response, &out)
	}

	tlsState := conn.(*tls.Conn).ConnectionState()
	binding, err := scram.NewTLSExporterBinding(&tlsState)
	if err != nil {
		return identity{}, err
	}
	client, err := scram.SHA256.NewClientUnprepped(user, password, "")
	if err != nil {
		return identity{}, err
	}
	impostor := Refuse("the server at %s could not prove that it knows the token, so nothing was sent to it or taken from it; check --server", url)
	conversation := client.NewConversationWithChannelBinding(binding)
	hello, err := conversation.Step("")
	if err != nil {
		return identity{}, err
	}
	challenge, err := send(hello)
	if err != nil {
		return identity{}, err
	}
	if fields := strings.Split(challenge.SCRAM, ","); len(fields) != 3 || fields[2] != "i="+strconv.Itoa(iterationsFor(user)) {
		return identity{}, impostor
	}
	proof, err := conversation.Step(challenge.SCRAM)
	if err != nil {
		return identity{}, impostor
	}
	final, err := send(proof)
	if err != nil {
		return identity{}, err
	}
	if _, err := conversation.Step(final.SCRAM); err != nil || !conversation.Valid() {
		return identity{}, impostor
	}
	return identity{caPEM: []byte(final.CACerts), date: date}, nil
}
