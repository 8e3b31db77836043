//! Credit: how much a sender may pile up at a receiver that has not asked for it.
//!
//! Each eager message spends credit, which returns when a receive takes it. A small send that finds none is
//! *deferred*: it sends an RTS like a large one, so a posted receive takes it at once, and its data stays with the
//! sender. [`backlog`](super::backlog) decides when such data is fetched before a receive wants it.

#![forbid(unsafe_code)]

/// What a waiting message costs the receiver apart from its data.
pub const OVERHEAD: usize = 144;

/// A window with room for so many of the largest eager messages keeps a link busy.
const AMPLE: usize = 4;

/// The sizes that govern one pair.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The largest message that is sent before a receive has matched it.
    pub eager: usize,
    /// The credit that a sender starts with.
    pub window: usize,
}

impl Limits {
    /// Shares a receiver's `backlog` among its `senders`. If that gives them little, half is kept for those that turn
    /// out to need it.
    pub fn share(eager: usize, backlog: usize, senders: usize) -> Self {
        let even = Self { eager, window: backlog / senders.max(1) };
        Self { eager, window: if even.window < even.ample() / 2 { even.window / 2 } else { even.window } }
    }

    fn ample(self) -> usize {
        AMPLE * (self.eager + OVERHEAD)
    }
}

/// Both directions' accounts with one peer.
pub struct Flow {
    limits: Limits,
    credit: usize,
    /// How many of our deferred sends the peer has yet to accept.
    deferred: u32,
    /// Whether the peer has been told that we wait for one of those, since it last accepted any.
    has_requested_credit: bool,
    /// What the peer has earned back and not been given yet, and what it had earned before that.
    owed: usize,
    settled: u64,
    /// What it has been lent and has yet to earn.
    debt: usize,
    /// The latest loan, and what the peer had earned by then.
    loan: (usize, u64),
    /// What it had earned at the latest look of each kind.
    looks: [Option<u64>; 2],
}

impl Flow {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            credit: limits.window,
            deferred: 0,
            has_requested_credit: false,
            owed: 0,
            settled: 0,
            debt: 0,
            loan: (0, 0),
            looks: [None; 2],
        }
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

    /// The same for one above the limit, which must leave half the window to those that have no other way.
    pub fn spend_spare(&mut self, size: usize) -> bool {
        let may = size > self.limits.eager && size + OVERHEAD + self.limits.window / 2 <= self.credit;
        if may {
            self.credit -= size + OVERHEAD;
        }
        may
    }

    pub fn gain(&mut self, credit: usize) {
        self.credit += credit;
    }

    /// Counts a send that could not go eagerly as deferred, if only credit was lacking.
    pub fn defer(&mut self, size: usize) -> bool {
        let is_small = size <= self.limits.eager;
        self.deferred += u32::from(is_small);
        is_small
    }

    /// Notes that a deferred send was accepted or cancelled.
    pub fn release(&mut self) {
        (self.deferred, self.has_requested_credit) = (self.deferred - 1, false);
    }

    pub fn has_deferred(&self) -> bool {
        self.deferred > 0
    }

    /// Says whether the peer has yet to be told that we wait for a deferred send.
    pub fn request_credit(&mut self) -> bool {
        self.has_deferred() && !std::mem::replace(&mut self.has_requested_credit, true)
    }

    /// Whether we wait for a deferred send.
    pub fn is_starving(&self) -> bool {
        self.has_requested_credit
    }

    /// Notes that a receive took a message that had this `cost`, and says whether it is time to [`settle`](Self::settle).
    #[inline]
    pub fn consumed(&mut self, cost: usize) -> bool {
        self.owed += cost;
        self.owed >= self.limits.window / 4
    }

    /// Gives what the peer has earned: the part that repays its debt, and the rest.
    pub fn settle(&mut self) -> (usize, usize) {
        let owed = std::mem::take(&mut self.owed);
        let repaid = owed.min(self.debt);
        (self.settled, self.debt) = (self.settled.wrapping_add(owed as u64), self.debt - repaid);
        (repaid, owed - repaid)
    }

    /// Puts back credit that is too little to be of use yet.
    pub fn withhold(&mut self, credit: usize) {
        (self.owed, self.settled) = (self.owed + credit, self.settled.wrapping_sub(credit as u64));
    }

    /// Widens a narrow window out of `reserve`, and gives the credit that this makes.
    pub fn widen(&mut self, reserve: &mut usize) -> usize {
        let wanted = self.limits.ample().saturating_sub(self.limits.window);
        let given = if wanted <= *reserve { wanted } else { 0 };
        *reserve -= given;
        self.limits.window += given;
        given
    }

    fn earned(&self) -> u64 {
        self.settled.wrapping_add(self.owed as u64)
    }

    /// Whether no receive has taken a message of the peer's since the previous `look` of this kind.
    pub fn is_neglected(&mut self, look: usize) -> bool {
        let earned = Some(self.earned());
        std::mem::replace(&mut self.looks[look], earned) == earned
    }

    /// Twice the latest loan, or room for one message if a receive has taken a message since.
    pub fn next_loan(&self) -> usize {
        self.limits.eager.max(if self.loan.1 == self.earned() { 2 * self.loan.0 } else { 0 })
    }

    pub fn lend(&mut self, loan: usize) {
        (self.debt, self.loan) = (self.debt + loan, (loan, self.earned()));
    }
}
