package pki

import (
	"errors"
	"os"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Kubeconfig returns a self-contained kubeconfig that reaches url as the given leaf.
// A serverName replaces the URL's host in the TLS handshake.
func (f Files) Kubeconfig(url, serverName string, user LeafName) ([]byte, error) {
	ca, errCA := os.ReadFile(f.ServerChain())
	cert, errCert := os.ReadFile(f.Cert(user))
	key, errKey := os.ReadFile(f.Key(user))
	if err := errors.Join(errCA, errCert, errKey); err != nil {
		return nil, err
	}
	return clientcmd.Write(kubeconfig(
		clientcmdapi.Cluster{Server: url, TLSServerName: serverName, CertificateAuthorityData: ca},
		clientcmdapi.AuthInfo{ClientCertificateData: cert, ClientKeyData: key},
	))
}

func kubeconfig(cluster clientcmdapi.Cluster, user clientcmdapi.AuthInfo) clientcmdapi.Config {
	const name = "default"
	cfg := clientcmdapi.NewConfig()
	cfg.Clusters[name], cfg.AuthInfos[name] = &cluster, &user
	cfg.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
	cfg.CurrentContext = name
	return *cfg
}
