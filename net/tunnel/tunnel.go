// Package tunnel is crypto/tls without a socket: bytes in, bytes out. A Session has one user at a time. Its handshake
// takes steps on ordinary goroutines, since signing would hold up a shard. Its records are sealed and opened on the shard.
package tunnel

import (
	"crypto/tls"
	"errors"
	"slices"
)

const (
	// MaxRecord is the most plain text in one record. crypto/tls may begin with records of minRecord.
	MaxRecord = 16 << 10
	minRecord = 1 << 10
	// recordOverhead is the most that a cipher suite adds to a record.
	recordOverhead = 72
	// maxBarren bounds what the other side sends without any plain text, as in the handshake: crypto/tls would buffer
	// 256 KiB. A long chain of certificates takes a third of it.
	maxBarren = 32 << 10
	// maxOwed bounds the answers to key updates that wait for the next Seal.
	maxOwed = 1 << 10
)

// Session is one end of a TLS connection.
type Session struct {
	conn *tls.Conn
	pipe pipe
	// shaken says that the handshake is over, with the result err.
	shaken bool
	err    error
}

// Server returns the session of an accepted connection.
func Server(config *tls.Config) *Session { return newSession(tls.Server, config) }

// Client returns the session of a dialled connection.
func Client(config *tls.Config) *Session { return newSession(tls.Client, config) }

func newSession(side side, config *tls.Config) *Session {
	s := new(Session)
	s.conn = side(&s.pipe, config)
	return s
}

// Step takes the handshake as far as input allows, and returns what to send. It blocks, so it is not for a shard.
func (s *Session) Step(input []byte) (output []byte, done bool, err error) {
	p := &s.pipe
	if p.in = input; p.resume == nil {
		p.resume, p.paused = make(chan struct{}), make(chan struct{}, 1)
		go func() {
			s.err = s.conn.Handshake()
			s.shaken = true
			p.paused <- struct{}{}
		}()
	} else {
		p.resume <- struct{}{}
	}
	if <-p.paused; s.shaken {
		p.resume, p.paused, p.in, p.barren = nil, nil, slices.Clone(p.in), 0
	}
	output, p.out = p.out, nil
	return output, s.shaken, s.err
}

// Abandon ends a handshake that is waiting for its next Step, if there is one. It does not block.
func (s *Session) Abandon() {
	if s.pipe.resume != nil {
		close(s.pipe.resume)
	}
}

// State describes a finished handshake.
func (s *Session) State() *tls.ConnectionState { return new(s.conn.ConnectionState()) }

// Feed lends the session received bytes, in place of any that are Unread.
func (s *Session) Feed(sealed []byte) { s.pipe.in = sealed }

// Unread returns what the session has not taken yet of what it was fed.
func (s *Session) Unread() []byte { return s.pipe.in }

// Missing returns how much of a record that has begun is still to come.
func (s *Session) Missing() int { return s.pipe.left }

// Open fills dst with as much plain text as has arrived, which may be none. After the last it returns an error.
func (s *Session) Open(dst []byte) (n int, err error) {
	for n < len(dst) && err == nil {
		var read int
		read, err = s.conn.Read(dst[n:])
		if n += read; read > 0 {
			s.pipe.barren = 0
		}
		if len(s.pipe.out) > maxOwed {
			return 0, errors.New("the other side asks for new keys again and again")
		}
	}
	if n > 0 || errors.Is(err, errHungry) { // crypto/tls repeats a final error
		err = nil
	}
	return n, err
}

// Room returns the space that Seal needs for size bytes.
func Room(size int) int {
	return maxOwed + size + (size/minRecord+1)*recordOverhead + min(size, MaxRecord)
}

// Seal encrypts the first size bytes of vec into room, in full records, and returns the part of it that is to be sent.
func (s *Session) Seal(room []byte, vec [][]byte, size int) (sealed []byte, err error) {
	p := &s.pipe
	p.out = append(room[:0], p.out...)
	var piece []byte
	for size > 0 && err == nil {
		record := room[len(room)-min(size, MaxRecord):] // for joining short pieces
		for filled := 0; filled < len(record); {
			for len(piece) == 0 {
				piece, vec = vec[0], vec[1:]
			}
			taken := min(len(piece), len(record)-filled)
			if taken == len(record) {
				record = piece[:taken]
			} else {
				copy(record[filled:], piece)
			}
			filled, piece = filled+taken, piece[taken:]
		}
		_, err = s.conn.Write(record)
		size -= len(record)
	}
	sealed, p.out = p.out, nil
	return sealed, err
}
