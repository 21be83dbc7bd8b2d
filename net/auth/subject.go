package auth

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/asn1"
	"fmt"
	"slices"
	"strings"
)

// keywords are RFC 2253's. Any other attribute is written as its number and its bytes in hex.
var keywords = map[string]string{
	"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O", "2.5.4.11": "OU",
	"0.9.2342.19200300.100.1.25": "DC", "0.9.2342.19200300.100.1.1": "UID",
}

// CertificatePrincipal is "User:" and the subject of the other side's certificate, or "" if none was verified.
func CertificatePrincipal(state *tls.ConnectionState) string {
	if state == nil || len(state.VerifiedChains) == 0 {
		return ""
	}
	return "User:" + subjectOf(state.VerifiedChains[0][0])
}

// attributeSET is one level of a subject. Package asn1 goes by the end of the name.
type attributeSET []struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// subjectOf keeps the certificate's own order, as Kafka does. pkix.Name would sort the attributes and drop a second
// common name, so that different subjects read the same.
func subjectOf(certificate *x509.Certificate) string {
	var levels []attributeSET
	if _, err := asn1.Unmarshal(certificate.RawSubject, &levels); err != nil {
		return fmt.Sprintf("#%x", certificate.RawSubject)
	}
	var written []string
	for _, level := range slices.Backward(levels) {
		var parts []string
		for _, part := range level {
			var text string
			if _, err := asn1.Unmarshal(part.Value.FullBytes, &text); err == nil && keywords[part.Type.String()] != "" {
				parts = append(parts, keywords[part.Type.String()]+"="+escape(text))
			} else {
				parts = append(parts, fmt.Sprintf("%s=#%x", part.Type, part.Value.FullBytes))
			}
		}
		written = append(written, strings.Join(parts, "+"))
	}
	return strings.Join(written, ",")
}

// escape marks what Java marks, which is a little more than RFC 2253 asks for, so that Kafka's ACLs carry over.
func escape(value string) string {
	begin, end := len(value)-len(strings.TrimLeft(value, " ")), len(strings.TrimRight(value, " "))
	var escaped strings.Builder
	for i, r := range value {
		if i < begin || i >= end || strings.ContainsRune(`,=+<>#;"\`, r) {
			escaped.WriteByte('\\')
		}
		escaped.WriteRune(r)
	}
	return escaped.String()
}
