package secure

import (
	"fmt"
	"strings"
	"unicode/utf16"
)

// clientProperties is for Kafka's tools. It names no other file, so that it can be copied alone.
func clientProperties(user login, authorities []byte) []byte {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
	jaas := fmt.Sprintf(`org.apache.kafka.common.security.scram.ScramLoginModule required username="%s" password="%s";`, quote(user.name), quote(user.password))
	return fmt.Appendf(nil, `# Each run of 'pandad secure' writes this again, from login and ca.crt.
security.protocol=SASL_SSL
sasl.mechanism=SCRAM-SHA-256
sasl.jaas.config=%s
ssl.truststore.type=PEM
ssl.truststore.certificates=%s
`, escape(jaas), escape(strings.TrimSpace(string(authorities))))
}

// escape writes a value as Java reads it, in ASCII.
func escape(value string) string {
	var out strings.Builder
	for _, unit := range utf16.Encode([]rune(value)) {
		switch {
		case unit == '\\':
			out.WriteString(`\\`)
		case unit == '\n':
			out.WriteString("\\n\\\n  ")
		case unit < ' ' || unit > '~':
			fmt.Fprintf(&out, `\u%04x`, unit)
		default:
			out.WriteByte(byte(unit))
		}
	}
	return out.String()
}
