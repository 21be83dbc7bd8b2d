package tunnel

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pandad/net/auth/authority"
	"pandad/tests/harness"
	"pandad/tests/harness/check"
)

func configs(t testing.TB, version uint16) (client, server *tls.Config) {
	ca, err := authority.New(authority.For(time.Hour))
	check.NoError(t, err)
	node, err := ca.Node(authority.For(time.Hour))
	check.NoError(t, err)
	own, err := tls.X509KeyPair(node.Cert, node.Key)
	check.NoError(t, err)
	client = &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "localhost", MaxVersion: version}
	client.RootCAs.AppendCertsFromPEM(ca.Cert)
	return client, &tls.Config{Certificates: []tls.Certificate{own}, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true}
}

// shake carries the handshake in pieces of at most fragment bytes.
func shake(t testing.TB, clientConfig, serverConfig *tls.Config, fragment int) (client, server *Session) {
	sides := [2]*Session{Client(clientConfig), Server(serverConfig)}
	var inbox [2][]byte
	var done [2]bool
	for turn := 0; !done[0] || !done[1]; turn++ {
		if at := turn % 2; !done[at] {
			input := inbox[at][:min(fragment, len(inbox[at]))]
			output, over, err := sides[at].Step(input)
			check.NoError(t, err)
			inbox[at], inbox[1-at], done[at] = inbox[at][len(input):], append(inbox[1-at], output...), over
		}
	}
	return sides[0], sides[1]
}

func seal(t testing.TB, s *Session, vec ...[]byte) []byte {
	size := len(slices.Concat(vec...))
	room := make([]byte, Room(size))
	sealed, err := s.Seal(room, vec, size)
	if check.NoError(t, err); size > 0 && &sealed[0] != &room[0] {
		t.Fatal("the records outgrew their room")
	}
	return sealed
}

func open(s *Session, sealed []byte, fragment, room int) (plain []byte, err error) {
	dst := make([]byte, room)
	for piece := range slices.Chunk(sealed, fragment) {
		s.Feed(piece)
		for n := 1; n > 0; plain = append(plain, dst[:n]...) {
			if n, err = s.Open(dst); err != nil {
				return plain, err
			}
		}
	}
	return plain, nil
}

func TestAnyPiecesArriveWhole(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	size := func() int { return random.IntN([]int{3, 200, 3 * MaxRecord}[random.IntN(3)]) }
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		clientConfig, serverConfig := configs(t, version)
		for _, fragment := range []int{1, 7, 1 << 20} {
			client, server := shake(t, clientConfig, serverConfig, fragment)
			for range 40 {
				vec := make([][]byte, random.IntN(6))
				for i := range vec {
					vec[i] = make([]byte, size())
					_, _ = source.Read(vec[i])
				}
				plain, err := open(client, seal(t, server, vec...), 1+size(), 1+size())
				if err != nil || !bytes.Equal(plain, slices.Concat(vec...)) {
					t.Fatalf("TLS %x changed the bytes: %v", version, err)
				}
				client, server = server, client
			}
		}
	}
}

func TestRecordsAllocateNothing(t *testing.T) {
	clientConfig, serverConfig := configs(t, tls.VersionTLS13)
	client, server := shake(t, clientConfig, serverConfig, 1<<20)
	vec := [][]byte{make([]byte, 100), make([]byte, 100_000)}
	room, plain := make([]byte, Room(100_100)), make([]byte, 200_000)
	allocations := testing.AllocsPerRun(200, func() {
		sealed, _ := server.Seal(room, vec, 100_100)
		client.Feed(sealed)
		if n, _ := client.Open(plain); n != 100_100 {
			t.Fatal("bytes are missing")
		}
	})
	// crypto/tls takes one for each temporary error. Under the race detector its pool drops buffers too.
	if allocations > 1 && !harness.Race {
		t.Errorf("%v allocations for seven records", allocations)
	}
}

// synctest fails a test that leaves a goroutine behind.
func TestAnEndlessHandshakeIsCutOffAndLeavesNothing(t *testing.T) {
	_, serverConfig := configs(t, tls.VersionTLS13)
	synctest.Test(t, func(t *testing.T) {
		s := Server(serverConfig)
		defer s.Abandon()
		record := append([]byte{22, 3, 1, 0x10, 0, 1, 0, 0xff, 0xff}, make([]byte, 0x1000-4)...)
		for sent := len(record); ; sent += len(record) {
			if _, done, err := s.Step(record); done {
				if err == nil || sent <= maxBarren || sent > maxBarren+len(record) {
					t.Errorf("after %d bytes: %v", sent, err)
				}
				return
			}
		}
	})
}

func FuzzChangedRecordsGiveNoWrongBytes(f *testing.F) {
	clientConfig, serverConfig := configs(f, tls.VersionTLS13)
	f.Add(uint16(0), []byte{23, 3, 3, 0xff, 0xff}, uint8(1))
	f.Add(uint16(30), []byte{1}, uint8(200))
	f.Add(uint16(32), []byte{20, 3, 3, 0, 1, 1}, uint8(3))
	f.Fuzz(func(t *testing.T, at uint16, inserted []byte, fragment uint8) {
		client, server := shake(t, clientConfig, serverConfig, 1<<20)
		sealed := slices.Concat(seal(t, client, []byte("first part")), seal(t, client, []byte(", and the rest")))
		plain, _ := open(server, slices.Insert(sealed, int(at)%len(sealed), inserted...), 1+int(fragment), 16)
		if whole := "first part, and the rest"; !strings.HasPrefix(whole, string(plain)) {
			t.Errorf("it read %q", plain)
		}
	})
}
