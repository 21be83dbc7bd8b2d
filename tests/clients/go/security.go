package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"net/http"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// franzSecurity turns the librdkafka settings in the file CLIENT_SECURITY into options.
func franzSecurity() ([]kgo.Opt, error) {
	path := os.Getenv("CLIENT_SECURITY")
	if path == "" {
		return nil, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	settings := map[string]string{}
	for line := range strings.FieldsSeq(string(text)) {
		name, value, _ := strings.Cut(line, "=")
		settings[name] = value
	}
	roots, err := os.ReadFile(settings["ssl.ca.location"])
	if err != nil {
		return nil, err
	}
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(roots)
	if mechanism := franzMechanism(settings); mechanism != nil {
		return []kgo.Opt{kgo.DialTLSConfig(config), kgo.SASL(mechanism)}, nil
	}
	own, err := tls.LoadX509KeyPair(settings["ssl.certificate.location"], settings["ssl.key.location"])
	config.Certificates = []tls.Certificate{own}
	return []kgo.Opt{kgo.DialTLSConfig(config)}, err
}

func franzMechanism(settings map[string]string) sasl.Mechanism {
	user, password := settings["sasl.username"], settings["sasl.password"]
	switch settings["sasl.mechanism"] {
	case "SCRAM-SHA-256":
		return scram.Auth{User: user, Pass: password}.AsSha256Mechanism()
	case "SCRAM-SHA-512":
		return scram.Auth{User: user, Pass: password}.AsSha512Mechanism()
	case "PLAIN":
		return plain.Auth{User: user, Pass: password}.AsMechanism()
	case "OAUTHBEARER":
		return oauth.Oauth(func(context.Context) (oauth.Auth, error) {
			return fetchToken(settings["sasl.oauthbearer.token.endpoint.url"])
		})
	}
	return nil
}

func fetchToken(url string) (oauth.Auth, error) {
	response, err := http.PostForm(url, nil)
	if err != nil {
		return oauth.Auth{}, err
	}
	defer response.Body.Close()
	var reply map[string]string
	err = json.NewDecoder(response.Body).Decode(&reply)
	return oauth.Auth{Token: reply["access_token"]}, err
}
