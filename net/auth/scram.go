package auth

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"pandad/cluster/access"
)

var (
	errScramSyntax    = errors.New("the message is not SCRAM as in RFC 5802")
	errChannelBinding = errors.New("SCRAM with channel binding is not supported")
	errScramReplay    = errors.New("the final SCRAM message belongs to another conversation")

	unescapeName = strings.NewReplacer("=2C", ",", "=3D", "=")
)

// scram is the server's side of RFC 5802 as Kafka speaks it, which is without SASLprep.
//
//	client: n,[a=USER],n=USER,r=NONCE[,extensions]
//	server: r=NONCE+OURS,s=SALT,i=ITERATIONS
//	client: c=HEADER,r=NONCE+OURS[,extensions],p=PROOF
//	server: v=SIGNATURE
type scram struct {
	verifier  *Verifier
	mechanism access.Mechanism
	steps     int

	user       string
	header     string // the first message's, up to its second comma
	nonce      string
	transcript string // what both sides sign, so far; empty unless the first step succeeded
}

func (s *scram) Claimed() string { return s.user }

func (*scram) Refusal() error { return nil }

func (s *scram) Step(users *access.Users, message []byte) ([]byte, *Login, error) {
	s.steps++
	switch {
	case s.steps == 1:
		reply, err := s.challenge(users, string(message), rand.Text())
		return reply, nil, err
	case s.steps == 2 && s.transcript != "":
		return s.verify(users, string(message))
	}
	return nil, nil, errOver
}

func (s *scram) challenge(users *access.Users, message, ourNonce string) ([]byte, error) {
	identity, bare, err := cutGS2Header(message)
	if err != nil {
		return nil, err
	}
	fields := strings.SplitN(bare, ",", 3)
	if len(fields) < 2 {
		return nil, errScramSyntax
	}
	user, named := attribute(fields[0], "n=")
	nonce, found := strings.CutPrefix(fields[1], "r=")
	if !named || !found || nonce == "" || strings.ContainsFunc(nonce, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errScramSyntax
	}
	s.user = user
	if identity != "" && identity != user {
		return nil, errOtherIdentity
	}
	credential := s.verifier.credential(users, user, s.mechanism)
	s.header, s.nonce = message[:len(message)-len(bare)], nonce+ourNonce
	reply := fmt.Sprintf("r=%s,s=%s,i=%d", s.nonce, base64.StdEncoding.EncodeToString(credential.Salt), credential.Iterations)
	s.transcript = bare + "," + reply
	return []byte(reply), nil
}

func (s *scram) verify(users *access.Users, message string) ([]byte, *Login, error) {
	signed, encoded, found := strings.CutLast(message, ",p=")
	proof, err := base64.StdEncoding.DecodeString(encoded)
	fields := strings.SplitN(signed, ",", 3)
	if !found || err != nil || len(fields) < 2 || !strings.HasPrefix(fields[1], "r=") {
		return nil, nil, errScramSyntax
	}
	// librdkafka before 2.6.1 puts its own nonce in front once more.
	if fields[0] != "c="+base64.StdEncoding.EncodeToString([]byte(s.header)) || !strings.HasSuffix(fields[1][len("r="):], s.nonce) {
		return nil, nil, errScramReplay
	}
	// Looked up again: a password that was changed since the first step no longer counts.
	credential := s.verifier.credential(users, s.user, s.mechanism)
	s.transcript += "," + signed
	clientKey := s.sign(credential.StoredKey)
	subtle.XORBytes(clientKey, clientKey, proof)
	stored := s.mechanism.New()
	stored.Write(clientKey)
	if len(proof) != len(clientKey) || !hmac.Equal(stored.Sum(nil), credential.StoredKey) {
		return nil, nil, ErrCredentials
	}
	return base64.StdEncoding.AppendEncode([]byte("v="), s.sign(credential.ServerKey)), &Login{User: s.user, Stored: true}, nil
}

func (s *scram) sign(key []byte) []byte {
	mac := hmac.New(s.mechanism.New, key)
	mac.Write([]byte(s.transcript))
	return mac.Sum(nil)
}

// cutGS2Header takes off "n,[a=IDENTITY],", with which SCRAM and OAUTHBEARER begin.
func cutGS2Header(message string) (identity, rest string, err error) {
	fields := strings.SplitN(message, ",", 3)
	if strings.HasPrefix(message, "p=") {
		return "", "", errChannelBinding
	}
	if len(fields) == 3 && (fields[0] == "n" || fields[0] == "y") {
		if identity, ok := attribute(fields[1], "a="); ok || fields[1] == "" {
			return identity, fields[2], nil
		}
	}
	return "", "", errors.New(`the first message must begin with "n,," or "n,a=USER,": check the client's SASL mechanism`)
}

// attribute decodes the name that follows prefix in field.
func attribute(field, prefix string) (name string, ok bool) {
	name, ok = strings.CutPrefix(field, prefix)
	escapes := strings.Count(name, "=2C") + strings.Count(name, "=3D")
	return unescapeName.Replace(name), ok && name != "" && escapes == strings.Count(name, "=")
}
