package avro

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/sr"
)

var (
	// ErrNoSchema is a registry's answer that an id stands for no Avro schema.
	// Any other error says nothing about the data.
	ErrNoSchema = errors.New("no Avro schema")
	// ErrRefused is an answer that asking again will not change.
	ErrRefused = errors.New("refused")

	errShort = errors.New("the value is not Avro in the Confluent wire format: it is too short to hold a schema id")
	errURL   = errors.New("expected a URL such as https://user:password@host:8081, with signs in the password percent-encoded")
)

const maxReferences = 1000

// CutHeader splits a value in Confluent's wire format:
//
//	00  uint32(schema id, big-endian)  data
func CutHeader(value []byte) (id uint32, data []byte, err error) {
	const headerBytes = 5
	switch {
	case len(value) > 0 && value[0] != 0:
		return 0, nil, fmt.Errorf("the value is not Avro in the Confluent wire format: its magic byte is %#02x, not 0x00", value[0])
	case len(value) < headerBytes:
		return 0, nil, errShort
	}
	return binary.BigEndian.Uint32(value[1:]), value[headerBytes:], nil
}

// A Registry fetches schemas by id, and keeps them. Goroutines may share it.
type Registry struct {
	client  *sr.Client
	address string   // without credentials
	schemas sync.Map // from uint32 to *Schema
}

// NewRegistry takes credentials from the URL's user part, and shows them in no error. It contacts nothing.
func NewRegistry(address string) (*Registry, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, errURL
	}
	var options []sr.ClientOpt
	if u.User != nil {
		password, _ := u.User.Password()
		options = append(options, sr.BasicAuth(u.User.Username(), password))
	}
	// An "@" that is still there ends a password with "/", "?" or "#" in it.
	u.User = nil
	if strings.Contains(u.String(), "@") {
		return nil, errURL
	}
	client, err := sr.NewClient(append(options, sr.URLs(u.String()))...)
	if err != nil {
		return nil, fmt.Errorf("make a client: %w", err)
	}
	return &Registry{client: client, address: u.String()}, nil
}

// Schema returns the schema with an id. It keeps no failure, since a replica
// of the registry may yet learn of the id.
func (r *Registry) Schema(ctx context.Context, id uint32) (*Schema, error) {
	if s, ok := r.schemas.Load(id); ok {
		return s.(*Schema), nil
	}
	s, err := r.fetch(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("schema registry %s, id %d: %w", r.address, id, err)
	}
	r.schemas.Store(id, s)
	return s, nil
}

func (r *Registry) fetch(ctx context.Context, id uint32) (*Schema, error) {
	root, err := r.client.SchemaByID(ctx, int(id))
	if err != nil {
		return nil, explain(err)
	}
	// Data outlives the deletion of a version that its schema refers to.
	texts, err := r.appendTexts(sr.WithParams(ctx, sr.ShowDeleted), nil, root, map[sr.SchemaReference]bool{})
	if err != nil {
		return nil, err
	}
	s, err := parseSchema(texts...)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoSchema, err)
	}
	return s, nil
}

// appendTexts appends the text of s after those that it refers to.
func (r *Registry) appendTexts(ctx context.Context, texts []string, s sr.Schema, seen map[sr.SchemaReference]bool) ([]string, error) {
	switch {
	case s.Schema == "":
		return nil, errors.New("the answer holds no schema; check --schema-registry")
	case s.Type != sr.TypeAvro:
		return nil, fmt.Errorf("%w: its type is %s", ErrNoSchema, s.Type)
	}
	for _, ref := range s.References {
		if seen[ref] {
			continue
		}
		seen[ref] = true
		if len(seen) > maxReferences {
			return nil, fmt.Errorf("%w: it has more than %d references", ErrNoSchema, maxReferences)
		}
		version, err := r.client.SchemaByVersion(ctx, ref.Subject, ref.Version)
		if err != nil {
			return nil, fmt.Errorf("reference to version %d of %q: %w", ref.Version, ref.Subject, explain(err))
		}
		if texts, err = r.appendTexts(ctx, texts, version.Schema, seen); err != nil {
			return nil, err
		}
	}
	return append(texts, s.Schema), nil
}

// explain turns a registry's response into an error with a remedy. It leaves out the body, which may repeat the
// request's credentials.
func explain(err error) error {
	response, ok := errors.AsType[*sr.ResponseError](err)
	if !ok {
		return err
	}
	status := fmt.Sprintf("HTTP %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	switch response.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("%w with %s; check the user and password in --schema-registry, and what they may read", ErrRefused, status)
	case http.StatusNotFound:
		// Only a registry's own codes, 404xx, speak of the schema. A wrong path must not make a whole topic invalid.
		if response.ErrorCode/100 == http.StatusNotFound {
			return fmt.Errorf("%w: the registry does not have it", ErrNoSchema)
		}
		return fmt.Errorf("%w with %s, and not as a registry would; check the path in --schema-registry", ErrRefused, status)
	}
	return errors.New(status)
}
