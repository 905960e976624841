package cluster

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"
)

// A store's format is told from its content, not from ssl.keystore.type, which
// defaults to JKS although keytool writes PKCS12.

func isPEM(data []byte) bool { return bytes.Contains(data, []byte("-----BEGIN ")) }
func isJKS(data []byte) bool { return bytes.HasPrefix(data, []byte{0xfe, 0xed, 0xfe, 0xed}) }

var pemBoundary = regexp.MustCompile(`\s*(-----(?:BEGIN|END) [A-Z0-9 ]+-----)\s*`)

func pemBlocks(data []byte) []*pem.Block {
	// The continued lines of a properties file arrive as one.
	data = pemBoundary.ReplaceAll(data, []byte("\n$1\n"))
	var blocks []*pem.Block
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	return blocks
}

func loadJKS(data []byte, password string) (keystore.KeyStore, error) {
	store := keystore.New(keystore.WithOrderedAliases())
	err := store.Load(bytes.NewReader(data), []byte(password))
	// The password only signs the file, and Java reads it unchecked when given none.
	if err != nil && password == "" && strings.Contains(err.Error(), "invalid digest") {
		err = nil
	}
	return store, err
}

func decodeTrustStore(data []byte, password string) ([]*x509.Certificate, error) {
	var der []byte
	switch {
	case isPEM(data):
		for _, block := range pemBlocks(data) {
			if block.Type == "CERTIFICATE" {
				der = append(der, block.Bytes...)
			}
		}
	case isJKS(data):
		store, err := loadJKS(data, password)
		if err != nil {
			return nil, fmt.Errorf("read JKS: %w; check ssl.truststore.password", err)
		}
		for _, alias := range store.Aliases() {
			if entry, err := store.GetTrustedCertificateEntry(alias); err == nil {
				der = append(der, entry.Certificate.Content...)
			}
		}
	default:
		certificates, err := pkcs12.DecodeTrustStore(data, password)
		return certificates, explainPKCS12(err, "ssl.truststore.password")
	}
	return x509.ParseCertificates(der)
}

func explainPKCS12(err error, passwordProperty string) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, pkcs12.ErrIncorrectPassword), errors.Is(err, pkcs12.ErrDecryption):
		return fmt.Errorf("%w; check %s", err, passwordProperty)
	default:
		return fmt.Errorf("not PEM, JKS or usable PKCS12: %w", err)
	}
}

// keyStore holds certificates and an unencrypted key as PEM. Either may be missing.
type keyStore struct{ chain, key []byte }

func (s *keyStore) addCertificate(der []byte) {
	s.chain = append(s.chain, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
}

func (s *keyStore) setKey(der []byte) {
	s.key = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
}

func (s *keyStore) setParsedKey(key any) error {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	s.setKey(der)
	return err
}

func decodeKeyStore(data []byte, password, keyPassword string) (store keyStore, err error) {
	switch {
	case isPEM(data):
		err = store.fromPEM(data, keyPassword)
	case isJKS(data):
		err = store.fromJKS(data, password, keyPassword)
	default:
		err = store.fromPKCS12(data, password)
	}
	return store, err
}

func (s *keyStore) fromPEM(data []byte, keyPassword string) error {
	for _, block := range pemBlocks(data) {
		switch {
		case block.Type == "CERTIFICATE":
			s.addCertificate(block.Bytes)
		case block.Headers["DEK-Info"] != "":
			return errors.New(`the key has OpenSSL's legacy encryption: convert it with "openssl pkcs8 -topk8 -v2 aes256"`)
		case block.Type == "ENCRYPTED PRIVATE KEY":
			if keyPassword == "" {
				return errors.New("the key is encrypted: set ssl.key.password in --kafka-config")
			}
			key, err := pkcs8.ParsePKCS8PrivateKey(block.Bytes, []byte(keyPassword))
			if err != nil {
				return fmt.Errorf("decrypt the key: %w; check ssl.key.password", err)
			}
			if err := s.setParsedKey(key); err != nil {
				return err
			}
		case strings.HasSuffix(block.Type, "PRIVATE KEY"):
			s.setKey(block.Bytes)
		}
	}
	return nil
}

func (s *keyStore) fromJKS(data []byte, password, keyPassword string) error {
	store, err := loadJKS(data, password)
	if err != nil {
		return fmt.Errorf("read JKS: %w; check ssl.keystore.password", err)
	}
	for _, alias := range store.Aliases() {
		if !store.IsPrivateKeyEntry(alias) {
			continue
		}
		entry, err := store.GetPrivateKeyEntry(alias, []byte(keyPassword))
		if err != nil {
			return fmt.Errorf("%w; check ssl.key.password", err)
		}
		for _, certificate := range entry.CertificateChain {
			s.addCertificate(certificate.Content)
		}
		s.setKey(entry.PrivateKey)
		break
	}
	return nil
}

func (s *keyStore) fromPKCS12(data []byte, password string) error {
	key, leaf, authorities, err := pkcs12.DecodeChain(data, password)
	if err != nil {
		return explainPKCS12(err, "ssl.keystore.password")
	}
	s.addCertificate(leaf.Raw)
	for _, certificate := range authorities {
		s.addCertificate(certificate.Raw)
	}
	return s.setParsedKey(key)
}
