package apiserver

import (
	"encoding/base64"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiserverv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"

	"skerry/pkg/bootstrap"
	"skerry/pkg/datadir"
)

// writeEncryptionConfig uses secretbox, which authenticates what it stores and, unlike AES-GCM
// here, need not have its key changed after some number of writes.
func writeEncryptionConfig(path string, keys []bootstrap.EncryptionKey) error {
	box := &apiserverv1.SecretboxConfiguration{}
	for _, key := range keys {
		box.Keys = append(box.Keys, apiserverv1.Key{Name: key.Name, Secret: base64.StdEncoding.EncodeToString(key.Secret)})
	}
	data, err := json.Marshal(apiserverv1.EncryptionConfiguration{
		TypeMeta: metav1.TypeMeta{APIVersion: apiserverv1.SchemeGroupVersion.String(), Kind: "EncryptionConfiguration"},
		Resources: []apiserverv1.ResourceConfiguration{{
			Resources: []string{"secrets"},
			Providers: []apiserverv1.ProviderConfiguration{{Secretbox: box}},
		}},
	})
	if err != nil {
		return err
	}
	return datadir.WriteFile(path, data, 0o600)
}
