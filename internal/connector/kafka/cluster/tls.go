package cluster

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
)

func (a Access) tlsConfig(file config) (*tls.Config, error) {
	roots, err := a.roots(file)
	if err != nil {
		return nil, err
	}
	identity, err := a.identity(file)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{RootCAs: roots, Certificates: identity}
	algorithm, set := file["ssl.endpoint.identification.algorithm"]
	if set && (algorithm == "" || strings.EqualFold(algorithm, "none")) {
		// Go can only skip the name together with the chain, so we check the chain.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, roots) }
	}
	return config, nil
}

func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	if _, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: pool(chain[1:])}); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}

func pool(certificates []*x509.Certificate) *x509.CertPool {
	p := x509.NewCertPool()
	for _, certificate := range certificates {
		p.AddCert(certificate)
	}
	return p
}

// roots returns the authorities to trust, or nil for those of the system.
func (a Access) roots(file config) (*x509.CertPool, error) {
	from := cmp.Or(flagSource("--kafka-ca", a.CAFile),
		file.source("ssl.truststore.certificates", "ssl.truststore.location", "ssl.ca.pem", "ssl.ca.location"))
	// With "probe", librdkafka looks for the system's authorities.
	if from == (source{}) || from == (source{"ssl.ca.location", "probe"}) {
		return nil, nil
	}
	data, err := from.read()
	if err != nil {
		return nil, err
	}
	certificates, err := decodeTrustStore(data, file["ssl.truststore.password"])
	if err != nil {
		return nil, fmt.Errorf("%s: %w", from.name, err)
	}
	if len(certificates) == 0 {
		return nil, fmt.Errorf("%s holds no trusted certificate", from.name)
	}
	return pool(certificates), nil
}

// identity returns the client's certificate, if it has one.
func (a Access) identity(file config) ([]tls.Certificate, error) {
	chainFrom := cmp.Or(flagSource("--kafka-cert", a.CertFile),
		file.source("ssl.keystore.certificate.chain", "ssl.keystore.location", "ssl.certificate.pem", "ssl.certificate.location"))
	keyFrom := cmp.Or(flagSource("--kafka-key", a.KeyFile), file.source("ssl.keystore.key", "ssl.key.pem", "ssl.key.location"))
	if chainFrom == (source{}) {
		if keyFrom != (source{}) {
			return nil, errors.New(keyFrom.name + " needs a certificate: set --kafka-cert")
		}
		return nil, nil
	}

	chain, key, err := file.readKeyStore(chainFrom)
	// A key that comes with the certificate is the one that fits it.
	if err == nil && keyFrom != (source{}) && (key == nil || a.KeyFile != "") {
		_, key, err = file.readKeyStore(keyFrom)
	}
	if err != nil {
		return nil, err
	}
	if key == nil {
		return nil, errors.New(chainFrom.name + " needs a private key: set --kafka-key")
	}
	certificate, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", chainFrom.name, err)
	}
	return []tls.Certificate{certificate}, nil
}

func (c config) readKeyStore(from source) (chain, key []byte, err error) {
	data, err := from.read()
	if err != nil {
		return nil, nil, err
	}
	password := c["ssl.keystore.password"]
	store, err := decodeKeyStore(data, password, cmp.Or(c["ssl.key.password"], password))
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", from.name, err)
	}
	return store.chain, store.key, nil
}

// source is a flag or property that leads to certificates or a key.
type source struct{ name, value string }

func flagSource(name, value string) source {
	if value == "" {
		return source{}
	}
	return source{name, value}
}

// source returns the first of the named properties that is set.
func (c config) source(names ...string) source {
	for _, name := range names {
		if c[name] != "" {
			return source{name, c[name]}
		}
	}
	return source{}
}

func (s source) read() ([]byte, error) {
	// PEM is taken wherever it turns up, or a key would be quoted as a missing path.
	isPath := strings.HasPrefix(s.name, "--") || strings.HasSuffix(s.name, ".location")
	if !isPath || isPEM([]byte(s.value)) {
		return []byte(s.value), nil
	}
	data, err := os.ReadFile(s.value)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.name, err)
	}
	return data, nil
}
