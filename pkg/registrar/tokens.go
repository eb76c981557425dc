package registrar

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
	bootstraputil "k8s.io/cluster-bootstrap/token/util"
	bootstrapsecrets "k8s.io/cluster-bootstrap/util/secrets"

	"skerry/pkg/token"
)

// Tokens is the cluster's expiring tokens. They are Kubernetes' bootstrap tokens, which the
// controller manager deletes when their time is up.
type Tokens struct{ Kube kubernetes.Interface }

// Expiring describes a token, without its secret half.
type Expiring struct {
	ID          string    `json:"id"`
	Description string    `json:"description"`
	CreatedAt   time.Time `json:"createdAt"`
	// ExpiresAt is nil for a token that lasts until it is deleted.
	ExpiresAt *time.Time `json:"expiresAt"`
}

func (t Tokens) secrets() corev1client.SecretInterface {
	return t.Kube.CoreV1().Secrets(metav1.NamespaceSystem)
}

// Create stores a token with this password. A ttl of 0 is for ever.
func (t Tokens) Create(ctx context.Context, password, description string, ttl time.Duration) (Expiring, error) {
	id, ok := token.BootstrapID(password)
	if !ok {
		return Expiring{}, errors.New("an expiring token is 6 and 16 small letters or digits with a dot between them; give none to get a random one")
	}
	data := map[string]string{
		bootstrapapi.BootstrapTokenIDKey: id, bootstrapapi.BootstrapTokenSecretKey: password[len(id)+1:],
		bootstrapapi.BootstrapTokenDescriptionKey: description, bootstrapapi.BootstrapTokenUsageAuthentication: "true",
	}
	if ttl > 0 {
		data[bootstrapapi.BootstrapTokenExpirationKey] = time.Now().Add(ttl).UTC().Format(time.RFC3339)
	}
	secret, err := t.secrets().Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: bootstraputil.BootstrapTokenSecretName(id)}, Type: bootstrapapi.SecretTypeBootstrapToken, StringData: data,
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return Expiring{}, fmt.Errorf("there is already a token with the ID %s; delete it first, or choose another", id)
	}
	if err != nil {
		return Expiring{}, err
	}
	return describe(secret), nil
}

// List returns the tokens that are still valid, oldest first.
func (t Tokens) List(ctx context.Context) ([]Expiring, error) {
	list, err := t.secrets().List(ctx, metav1.ListOptions{FieldSelector: "type=" + string(bootstrapapi.SecretTypeBootstrapToken)})
	if err != nil {
		return nil, err
	}
	tokens := []Expiring{}
	for _, secret := range list.Items {
		if isValid(&secret) {
			tokens = append(tokens, describe(&secret))
		}
	}
	slices.SortStableFunc(tokens, func(a, b Expiring) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return tokens, nil
}

// Delete removes the token with this ID. Nodes that joined with it stay.
func (t Tokens) Delete(ctx context.Context, id string) error {
	err := t.secrets().Delete(ctx, bootstraputil.BootstrapTokenSecretName(id), metav1.DeleteOptions{})
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("there is no token with the ID %s; `skerry token list` shows them", id)
	}
	return err
}

func describe(secret *corev1.Secret) Expiring {
	e := Expiring{
		ID: bootstrapsecrets.GetData(secret, bootstrapapi.BootstrapTokenIDKey), CreatedAt: secret.CreationTimestamp.UTC(),
		Description: bootstrapsecrets.GetData(secret, bootstrapapi.BootstrapTokenDescriptionKey),
	}
	if at, err := time.Parse(time.RFC3339, bootstrapsecrets.GetData(secret, bootstrapapi.BootstrapTokenExpirationKey)); err == nil {
		e.ExpiresAt = &at
	}
	return e
}

func isValid(secret *corev1.Secret) bool {
	return secret.Type == bootstrapapi.SecretTypeBootstrapToken && secret.DeletionTimestamp == nil && !bootstrapsecrets.HasExpired(secret, time.Now()) &&
		bootstrapsecrets.GetData(secret, bootstrapapi.BootstrapTokenUsageAuthentication) == "true"
}

// BootstrapPassword implements join.Nodes.
func (r *Registrar) BootstrapPassword(ctx context.Context, id string) (string, error) {
	b := r.backend.Load()
	if b == nil {
		return "", errStarting
	}
	if !bootstraputil.IsValidBootstrapTokenID(id) {
		return "", nil
	}
	secret, err := Tokens{b.Kube}.secrets().Get(ctx, bootstraputil.BootstrapTokenSecretName(id), metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && !isValid(secret) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	password := id + "." + bootstrapsecrets.GetData(secret, bootstrapapi.BootstrapTokenSecretKey)
	if !bootstraputil.IsValidBootstrapToken(password) {
		return "", nil
	}
	return password, nil
}
