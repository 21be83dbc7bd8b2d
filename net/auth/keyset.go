package auth

import (
	"bytes"
	"context"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"go.uber.org/zap"
)

const (
	fetchEvery = 5 * time.Minute
	// fetchAgain is the pause after a failure, and the least that tokens with unknown keys can bring about.
	fetchAgain   = 5 * time.Second
	fetchTimeout = 5 * time.Second
	maxRedirects = 5
	minRSABits   = 2048
)

// keySet is the issuer's public keys, kept current.
type keySet struct {
	source string
	remote bool
	name   string // source without what may be secret in a URL
	log    *zap.Logger
	watch  *watch

	keys   atomic.Pointer[[]jose.JSONWebKey]
	missed atomic.Bool // a token's key was not among them

	// Only refresh uses these.
	read    time.Time
	failing bool // which is logged once
}

func openKeySet(source string, log *zap.Logger) (*keySet, error) {
	s := &keySet{source: source, name: source, remote: strings.Contains(source, "://"), log: log}
	s.keys.Store(new([]jose.JSONWebKey))
	if s.remote {
		address, err := url.Parse(source)
		if err != nil || !trustworthy(address) {
			return nil, errors.New("--oauth-keys: give a file or an https:// URL; http:// is taken only on loopback")
		}
		s.name = address.Scheme + "://" + address.Host + address.Path
		s.refresh(context.Background(), time.Now())
	} else if err := s.load(context.Background()); err != nil {
		return nil, fmt.Errorf("--oauth-keys %s: %w", source, err)
	}
	s.watch = startWatch(s.refresh)
	return s, nil
}

func trustworthy(address *url.URL) bool {
	ip, _ := netip.ParseAddr(address.Hostname())
	local := ip.IsLoopback() || address.Hostname() == "localhost"
	return address.Scheme == "https" && address.Host != "" || address.Scheme == "http" && local
}

func (s *keySet) refresh(ctx context.Context, now time.Time) {
	pause := fetchEvery
	if s.failing || s.missed.Load() {
		pause = fetchAgain
	}
	if s.remote && now.Sub(s.read) < pause {
		return
	}
	s.read = now
	s.missed.Store(false)
	switch err := s.load(ctx); {
	case err == nil && s.failing:
		s.failing = false
		s.log.Info("read the OAuth keys", zap.String("from", s.name))
	case err != nil && !s.failing && ctx.Err() == nil:
		s.failing = true
		s.log.Warn("cannot read --oauth-keys; trying again, and meanwhile the keys stay as they are",
			zap.String("from", s.name), zap.Int("keys", len(*s.keys.Load())), zap.Error(err))
	}
}

func (s *keySet) load(ctx context.Context) (err error) {
	var text []byte
	if s.remote {
		text, err = fetch(ctx, s.source)
	} else {
		text, err = readFile(s.source)
	}
	if err != nil {
		return err
	}
	keys, err := parseKeySet(text)
	if err == nil {
		s.keys.Store(&keys)
	}
	return err
}

func fetch(ctx context.Context, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	request.Close = true
	client := http.Client{Timeout: fetchTimeout, CheckRedirect: func(next *http.Request, past []*http.Request) error {
		if !trustworthy(next.URL) || next.URL.Scheme != "https" && request.URL.Scheme == "https" || len(past) > maxRedirects {
			return errors.New("it redirects away from https, or too often")
		}
		return nil
	}}
	response, err := client.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // the wrapper quotes the URL
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("HTTP status %d", response.StatusCode)
	}
	return readAll(response.Body)
}

// parseKeySet skips the keys that are of no use here, as RFC 7517 asks.
func parseKeySet(text []byte) (keys []jose.JSONWebKey, err error) {
	var set struct{ Keys []json.RawMessage }
	if json.Unmarshal(bytes.TrimPrefix(text, []byte(byteOrderMark)), &set) != nil {
		return nil, errors.New(`not a JSON Web Key Set, {"keys": [...]}: use the issuer's jwks_uri, or a copy of what it serves`)
	}
	for _, raw := range set.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(raw) != nil || key.Use != "" && key.Use != "sig" {
			continue
		}
		key = key.Public()
		if weak, ok := key.Key.(*rsa.PublicKey); key.Valid() && (!ok || weak.N.BitLen() >= minRSABits) {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("no signing key of ECDSA, Ed25519 or RSA with %d bits or more: use the issuer's jwks_uri, or a copy of what it serves", minRSABits)
	}
	return keys, nil
}

// checkSignature never waits: an unknown key only makes the next refresh come sooner.
func (s *keySet) checkSignature(token *jwt.JSONWebToken) error {
	header := token.Headers[0]
	for _, key := range *s.keys.Load() {
		named := header.KeyID == "" || key.KeyID == "" || key.KeyID == header.KeyID
		if named && (key.Algorithm == "" || key.Algorithm == header.Algorithm) && token.Claims(key.Key) == nil {
			return nil
		}
	}
	s.missed.Store(true)
	return errors.New("the token is not signed by a key of the broker's --oauth-keys")
}
