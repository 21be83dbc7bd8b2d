// Package security checks real brokers' TLS, logins and permissions from outside.
package security

import (
	"testing"

	"pandad/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
