package auth

import (
	"context"
	"time"

	"pandad/cluster/access"
)

var (
	Derive      = derive
	ParseKeySet = parseKeySet
)

// Challenge is SCRAM's first step with a given nonce.
func Challenge(e Exchange, users *access.Users, message, nonce string) ([]byte, error) {
	e.(*scram).steps++
	return e.(*scram).challenge(users, message, nonce)
}

// HoldHashing takes the turn that Password waits for.
func (v *Verifier) HoldHashing() { v.hashing <- struct{}{} }

// RefreshAfter replaces the watch by one look at a later time.
func (v *Verifier) RefreshAfter(d time.Duration) {
	keys := v.tokens.keys
	keys.watch.stop()
	keys.refresh(context.Background(), keys.read.Add(d))
}

// ParsePEM takes the contents of a certificate's file and a key's.
func ParsePEM(cert, key string) error {
	_, err := pemFiles{cert: pemFile{text: cert}, key: pemFile{text: key}}.parse(time.Now())
	return err
}

// Trustworthy reports whether keys may be fetched from a URL.
var Trustworthy = trustworthy
