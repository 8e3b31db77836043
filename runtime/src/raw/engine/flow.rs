//! Flow control: how much a sender may pile up at a receiver that has not asked for it.
//!
//! Each eager message spends credit, which returns when a receive takes it. Without credit a non-blocking send
//! becomes an offer, whose data stays with the sender, so later messages still get through. A blocking send
//! waits for credit instead, and says so; a receiver that is itself stuck waiting on that sender lends more.

/// What a waiting message costs the receiver apart from its data.
const OVERHEAD: usize = 64;

/// The sizes that govern one pair.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The largest message that is sent before a receive has matched it.
    pub eager: usize,
    /// The credit that a sender starts with.
    pub window: usize,
}

impl Limits {
    /// Shares a receiver's `backlog` among its `senders`, but leaves each room for a few eager messages.
    pub fn share(eager: usize, backlog: usize, senders: usize) -> Self {
        Self { eager, window: (backlog / senders.max(1)).max(4 * (eager + OVERHEAD)) }
    }

    /// For what a rank sends to itself, which no other receive than its own can ever take.
    pub fn unbounded(eager: usize) -> Self {
        Self { eager, window: usize::MAX / 4 }
    }
}

/// Both directions' accounts with one peer.
pub struct Flow {
    limits: Limits,
    credit: usize,
    /// Whether the peer has been told that we starve, since it last gave credit.
    has_complained: bool,
    /// Credit that the peer has earned back and not been given yet. A loan makes it negative.
    owed: isize,
}

impl Flow {
    pub fn new(limits: Limits) -> Self {
        Self { limits, credit: limits.window, has_complained: false, owed: 0 }
    }

    /// Spends credit if a message of this size may go eagerly.
    #[inline]
    pub fn spend(&mut self, size: usize) -> bool {
        let may = size <= self.limits.eager && size + OVERHEAD <= self.credit;
        if may {
            self.credit -= size + OVERHEAD;
        }
        may
    }

    /// Whether credit is all that keeps a message of this size from going eagerly.
    #[inline]
    pub fn is_short_of(&self, size: usize) -> bool {
        size <= self.limits.eager && size + OVERHEAD > self.credit
    }

    /// Says whether the peer has yet to be told that we starve.
    pub fn complain(&mut self) -> bool {
        !std::mem::replace(&mut self.has_complained, true)
    }

    /// Whether a blocking send waits for credit.
    pub fn is_starving(&self) -> bool {
        self.has_complained
    }

    pub fn gain(&mut self, credit: usize) {
        self.credit += credit;
        self.has_complained = false;
    }

    /// Notes that a receive took an eager message, and gives the credit to return now, if any.
    #[inline]
    pub fn consumed(&mut self, size: usize) -> Option<usize> {
        self.owed += (size + OVERHEAD) as isize;
        (self.owed >= self.limits.window as isize / 4).then(|| std::mem::take(&mut self.owed) as usize)
    }

    /// Gives credit for at least one more message, whether earned or not.
    pub fn lend(&mut self) -> usize {
        let loan = self.limits.eager + OVERHEAD;
        self.owed -= loan as isize;
        loan
    }
}
