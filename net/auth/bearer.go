package auth

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"pandad/cluster/access"
)

const (
	pairEnd      = "\x01"
	invalidToken = `{"status":"invalid_token"}`
)

var errBearerSyntax = errors.New(`an OAUTHBEARER login needs one "auth=Bearer TOKEN", as in RFC 7628`)

// bearer is RFC 7628. Kafka's extensions are accepted and ignored.
//
//	client: n,[a=USER],^Aauth=Bearer TOKEN^A[key=value^A]^A
//	server: nothing; or for a bad token invalidToken, which the client answers with ^A to get the error
type bearer struct {
	tokens  *tokens
	user    string
	over    bool
	refusal error
}

func (b *bearer) Claimed() string { return b.user }

func (b *bearer) Refusal() error { return b.refusal }

func (b *bearer) Step(_ *access.Users, message []byte) ([]byte, *Login, error) {
	if b.over {
		return nil, nil, cmp.Or(b.refusal, errOver)
	}
	b.over = true
	identity, token, err := parseBearer(string(message))
	if err != nil {
		return nil, nil, err
	}
	b.user = strings.Clone(identity) // or it would keep the token in memory
	login, err := b.tokens.verify(token, time.Now())
	if err != nil {
		b.refusal = err
		return []byte(invalidToken), nil, nil
	}
	if b.user = login.User; identity != "" && identity != login.User {
		return nil, nil, errOtherIdentity
	}
	return nil, login, nil
}

func parseBearer(message string) (identity, token string, err error) {
	identity, pairs, err := cutGS2Header(message)
	if err != nil {
		return "", "", err
	}
	pairs, begins := strings.CutPrefix(pairs, pairEnd)
	pairs, ends := strings.CutSuffix(pairs, pairEnd+pairEnd)
	if !begins || !ends {
		return "", "", errBearerSyntax
	}
	for pair := range strings.SplitSeq(pairs, pairEnd) {
		if value, found := strings.CutPrefix(pair, "auth="); found {
			if token != "" {
				return "", "", errBearerSyntax
			}
			token = BearerToken(value)
		}
	}
	if token == "" {
		return "", "", errBearerSyntax
	}
	return identity, token, nil
}

// BearerToken returns the token of "Bearer TOKEN", and "" for anything else.
func BearerToken(authorization string) string {
	scheme, token, _ := strings.Cut(authorization, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}
