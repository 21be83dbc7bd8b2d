package load

import (
	"bytes"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// An answer takes the body of a reply, which it borrows, and the time at which the reply was whole.
type answer func(body []byte, now time.Duration) error

// caller is a connection for any request. Its own methods send again only when all its requests are answered.
type caller struct {
	*socket
	frame  []byte
	answer answer
}

func (e *engine) connectCaller(addr string) (c *caller, err error) {
	c = new(caller)
	if c.socket, err = e.connect(addr, c, 4<<10); err != nil {
		return nil, err
	}
	e.callers = append(e.callers, c)
	return c, nil
}

func (c *caller) onReply(body []byte, now time.Duration) error { return c.answer(body, now) }

func (c *caller) onDrained() error { return nil }

// send writes frames, whose memory is frozen until their replies.
func (c *caller) send(onReply answer, frames ...[]byte) error {
	c.answer, c.heard = onReply, c.poller.now()
	for _, frame := range frames {
		sealRequest(frame, len(frame), int32(c.requests))
		c.queue(frame)
		c.requests++
	}
	return c.flush()
}

// call encodes a request and decodes its reply.
func (c *caller) call[R kmsg.Response](request kmsg.Request, onReply func(R, time.Duration) error) error {
	c.frame = appendRequest(c.frame[:0], request)
	return c.send(func(body []byte, now time.Duration) error {
		reply, err := decode[R](request, body)
		if err != nil {
			return err
		}
		return onReply(reply, now)
	}, c.frame)
}

// appendRequest is for the versions that have no tagged fields.
func appendRequest(dst []byte, request kmsg.Request) []byte {
	return request.AppendTo(appendRequestHeader(dst, kmsg.Key(request.Key()), request.GetVersion()))
}

func decode[R kmsg.Response](request kmsg.Request, body []byte) (R, error) {
	reply := request.ResponseKind().(R)
	if reply.ReadFrom(body) != nil {
		return reply, errMalformed
	}
	return reply, nil
}

// checkOnce returns a check of a repeated request's replies, which decodes only one that differs from the last.
func checkOnce[R kmsg.Response](request kmsg.Request, check func(R) error) func(body []byte) error {
	var good []byte
	return func(body []byte) error {
		if good != nil && bytes.Equal(body, good) {
			return nil
		}
		reply, err := decode[R](request, body)
		if err == nil {
			err = check(reply)
		}
		if err == nil {
			good = append(good[:0], body...)
		}
		return err
	}
}

func (e *engine) callersAnswered() bool {
	return !slices.ContainsFunc(e.callers, func(c *caller) bool { return c.unanswered() > 0 })
}
