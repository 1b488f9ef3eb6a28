//! Words that say what a number is: before it in the sentence, as its key, or as its column.

use std::ops::BitOr;

use once_cell::race::OnceBox;
use rustc_hash::FxHashMap;

use super::table::Table;
use crate::pii::chars::{self, ACCENTED, EDGE, FOREIGN};

/// How many bytes of a sentence are read.
const REACH: usize = 160;

/// A set of meanings, each as a label right before the value or as a word further off.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Cues(u16);

impl BitOr for Cues {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Cues {
    pub const NONE: Self = Self(0);
    pub const PHONE: Self = Self(1);
    /// Implies a phone number, but has other uses: `call`, `contact`.
    pub const CALLING: Self = Self(2);
    pub const SSN: Self = Self(4);
    pub const CPF: Self = Self(8);
    /// Labels a number that is not personal: `order`, `ticket`.
    pub const OTHER: Self = Self(16);
    pub const VERSION: Self = Self(32);
    /// May stand between a label and its value: `number`, `is`.
    const FILLER: Self = Self(64);
    /// A filler after which `call` and `phone` name a record and no number: `id`.
    const ID: Self = Self(128);
    const PERSONAL: Self = Self(15);
    /// With [`Cues::WHOSE`] before it, implies a phone number: `my number`.
    const NUMBER: Self = Self(1 << 14);
    const WHOSE: Self = Self(1 << 15);

    /// Whether the value's own label has one of these meanings.
    pub fn name(self, meanings: Self) -> bool {
        self.0 & meanings.0 != 0
    }

    /// Whether the label, or a word further off, has one of these meanings.
    pub fn suggest(self, meanings: Self) -> bool {
        (self.0 | self.0 >> 8 & Self::PERSONAL.0) & meanings.0 != 0
    }

    fn far(self) -> Self {
        Self((self.0 & Self::PERSONAL.0) << 8)
    }

    /// Without the meanings that would rule a value out.
    pub fn personal(self) -> Self {
        Self(self.0 & (Self::PERSONAL.0 | Self::PERSONAL.far().0))
    }
}

const WORDS: [(Cues, &str); 10] = [
    (
        Cues::PHONE,
        "phone phones telephone tel ph mobile mob cellphone cell fax landline hotline helpline \
         whatsapp msisdn callback telefone telefones fone celular cel telemóvel zap fixo \
         telefon telefax telefonisch handy mobil mobilfunk festnetz durchwahl ruf rückruf \
         teléfono telefono téléphone tél",
    ),
    (
        Cues::CALLING,
        "call calls called calling caller ring rang dial dialed dialled phoned text texted sms \
         reach reached reachable contact voicemail ligue liga ligar ligou ligação contato \
         contacto chame chama telefonar rufe rufen ruft anruf anrufen zurückrufen erreichen \
         erreichbar erreichst kontakt wählen",
    ),
    (
        Cues::SSN,
        "ssn ssns ss social socialsecurity taxpayer tin tax sozialversicherung",
    ),
    (Cues::CPF, "cpf cpfs contribuinte"),
    (
        Cues::OTHER,
        "order orders ticket tracking invoice ref reference case serial sku part isbn amount \
         total balance price zip postcode timestamp ts epoch transaction txn confirmation \
         booking shipment parcel waybill routing ein imei size bytes memory count seed offset \
         pin pedido protocolo rastreio rastreamento fatura chamado encomenda valor cep cnpj \
         bestell bestellung auftrag rechnung sendung vorgang artikel betrag plz referenz serien \
         vertrag kunden",
    ),
    (
        Cues::VERSION,
        "version versions ver versão versao firmware section sections chapter clause oid \
         abschnitt seção",
    ),
    (Cues(Cues::ID.0 | Cues::FILLER.0), "id ids code código"),
    (
        Cues(Cues::NUMBER.0 | Cues::FILLER.0),
        "number número numero nummer",
    ),
    (
        Cues::WHOSE,
        "my his her our your their s new direct meu seu novo meine meiner seine ihre unsere \
         neue",
    ),
    (
        Cues::FILLER,
        "numbers no nr num n is was are or and value home work office primary security é ou e \
         do de ist lautet oder und privat",
    ),
];

fn meaning(word: &[u8]) -> Cues {
    static CELL: OnceBox<FxHashMap<&[u8], Cues>> = OnceBox::new();
    let meanings = CELL.get_or_init(|| {
        let each = |(cues, words): (Cues, &'static str)| {
            words.split(' ').map(move |word| (word.as_bytes(), cues))
        };
        Box::new(WORDS.into_iter().flat_map(each).collect())
    });
    meanings.get(word).copied().unwrap_or_default()
}

/// The meaning of a Latin word, which may be a compound: `Bestellnummer`, `homephone`.
fn latin(word: &[u8]) -> Cues {
    let mut lower = [0; 32];
    let Some(lower) = lower.get_mut(..word.len()) else {
        return Cues::NONE;
    };
    let mut last = 0;
    for (slot, &byte) in lower.iter_mut().zip(word) {
        let capital = byte.is_ascii_uppercase() | (last == 0xC3) & (byte < 0x9F);
        (*slot, last) = (byte | u8::from(capital) << 5, byte);
    }
    let plain = meaning(lower);
    if plain != Cues::NONE || lower.len() < 5 {
        return plain;
    }
    let stem = ["nummern", "nummer", "number", "nr", "no"]
        .iter()
        .find_map(|end| lower.strip_suffix(end.as_bytes()));
    match stem {
        Some(stem) => meaning(stem) | meaning(stem.strip_suffix(b"s").unwrap_or_default()),
        None if lower.ends_with(b"telefon")
            || matches!(&*lower, b"homephone" | b"workphone" | b"mobilephone") =>
        {
            Cues::PHONE
        }
        None => Cues::NONE,
    }
}

/// The meaning of the Chinese word that ends `head`, and how many bytes it has.
#[rustfmt::skip]
fn chinese(head: &[u8]) -> (Cues, usize) {
    let last = |bytes: usize| str::from_utf8(&head[head.len().saturating_sub(bytes)..]).unwrap_or_default();
    let cues = match last(6) {
        "手机" | "电话" | "座机" | "传真" | "热线" | "固话" | "手機" | "電話" | "致电" | "拨打" | "来电"
        | "回电" => Cues::PHONE,
        "联系" | "联络" | "聯繫" | "短信" | "打给" | "请打" | "呼叫" => Cues::CALLING,
        "社保" | "社安" | "社会" => Cues::SSN,
        "税号" => Cues::CPF | Cues::SSN,
        "订单" | "单号" | "工单" | "快递" | "运单" | "物流" | "流水" | "金额" | "发票" | "间戳" | "邮编"
        | "序列" | "交易" | "訂單" => Cues::OTHER,
        "版本" | "固件" => Cues::VERSION,
        "号码" | "號碼" => return (Cues::NUMBER | Cues::FILLER, 3),
        "我的" | "他的" | "她的" | "你的" | "您的" => Cues::WHOSE,
        "安全" | "保障" | "方式" => Cues::FILLER,
        _ => {
            let filler = matches!(last(3), "号" | "號" | "码" | "碼" | "是" | "为" | "编" | "的" | "或" | "和" | "、" | "，");
            return (if filler { Cues::FILLER } else { Cues::NONE }, 3);
        }
    };
    (cues, 6)
}

/// The start of the word that ends at `end`. `phoneNumber` is two words.
fn word_start(text: &[u8], end: usize, floor: usize) -> usize {
    let plain = chars::run_start(text, end, end.saturating_sub(floor), |b| {
        b.is_ascii_lowercase()
    });
    // The first letters of the run may belong to an escape, so they take the slow way.
    let escaped = matches!(
        text[..plain],
        [.., b'\\' | b'[' | b'0'..=b'9' | b'A'..=b'F']
    );
    let (mut start, mut capital) = (if escaped { end } else { plain }, false);
    while start > floor {
        let (symbol, before) = chars::previous(text, start);
        if !(symbol.is_ascii_alphabetic() || symbol == ACCENTED)
            || capital && symbol.is_ascii_lowercase()
        {
            break;
        }
        (start, capital) = (before, symbol.is_ascii_uppercase());
    }
    start
}

/// Reads a sentence backwards, gathering its cues.
#[derive(Default)]
struct Reader {
    found: Cues,
    /// Whether a word that is no filler has been passed, so that what comes now is no label.
    far: bool,
    /// Whether the clause has been left, so that `order` and the like speak of something else.
    parted: bool,
    words: usize,
    digits: usize,
    of_a_record: bool,
    of_a_number: bool,
    /// Whether this is the key of `key=value` or `"key": value`.
    in_key: bool,
    label_only: bool,
}

impl Reader {
    /// Takes in a word. Returns whether to read on.
    fn word(&mut self, mut cues: Cues) -> bool {
        self.words += 1;
        self.of_a_record |= cues.name(Cues::ID) && !self.far;
        self.of_a_number |= cues.name(Cues::NUMBER) && !self.far;
        if cues.name(Cues::FILLER) {
            return true;
        }
        if cues.name(Cues::WHOSE) {
            cues = if self.of_a_number && !self.far {
                Cues::CALLING
            } else {
                Cues::NONE
            };
        }
        if self.parted && self.digits < 4 {
            cues = cues.personal();
        }
        if self.of_a_record {
            cues.0 &= !(Cues::PHONE | Cues::CALLING).0;
        }
        // The label of an earlier number is this one's only in a list.
        let label = !self.far && (self.digits < 4 || cues.name(Cues::VERSION));
        self.found = self.found | if label { cues } else { cues.far() };
        let ruled_out = !self.far && cues.name(Cues::OTHER | Cues::VERSION);
        self.far = true;
        !ruled_out && !self.label_only
    }

    /// Reads back from `end`. Returns whether the sentence goes on past the start of `text`.
    fn read(&mut self, text: &[u8], end: usize) -> bool {
        let (mut at, floor) = (end, end.saturating_sub(REACH));
        while at > floor {
            if text[at - 1] == b' ' && !self.in_key {
                at -= 1;
                continue;
            }
            let (symbol, mut before) = chars::previous(text, at);
            self.parted |= matches!(symbol, b',' | b';' | b'|' | b'@' | b'!' | b'?')
                || symbol == b'.' && word_start(text, before, floor) + 3 < before
                || text[..at].ends_with("，".as_bytes());
            let goes_on = match symbol {
                b'a'..=b'z' | b'A'..=b'Z' | ACCENTED => {
                    before = word_start(text, at, floor);
                    if chars::ends_with(&text[..at], "whatsapp") {
                        before = at - "whatsapp".len();
                    }
                    self.word(latin(&text[before..at]))
                }
                FOREIGN if text[..at].ends_with("。".as_bytes()) => self.words == 0,
                FOREIGN if at - before == 3 && text[before] > 0xE2 => {
                    let (cues, length) = chinese(&text[..at]);
                    before = at - length;
                    self.word(cues)
                }
                FOREIGN
                    if matches!(
                        text[before..at],
                        [0xE2, 0x98, 0x8E] | [0xF0, 0x9F, 0x93, 0x9E | 0xB1]
                    ) =>
                {
                    self.word(Cues::PHONE)
                }
                b'0'..=b'9' => {
                    // A digit that ends a name, as in `phone2`, is not an earlier number.
                    self.digits += 1;
                    self.digits < 4
                        || self.found == Cues::NONE && !(self.label_only && self.words > 1)
                }
                b'=' | b':' if self.words == 0 => {
                    let quoted = matches!(chars::previous(text, before).0, b'"' | b'\'');
                    self.in_key = symbol == b'=' || quoted;
                    true
                }
                b'\r' if text.get(at) == Some(&b'\n') => true,
                b'\n' | b'\r' => {
                    let line = &text[floor.min(before)..before];
                    let line = line.strip_suffix(b"\\r").unwrap_or(line).trim_ascii_end();
                    let last = chars::previous(line, line.len()).0;
                    !self.far && (b":[{?".contains(&last) || last == b',' && self.words == 0)
                }
                b'.' | b'!' | b'?' if text.get(at) == Some(&b' ') && self.far => {
                    let word = &text[word_start(text, before, floor)..before];
                    symbol == b'.' && (1..=3).contains(&word.len())
                }
                b'_' | b'-' | b'.' => true,
                _ => {
                    // A key such as `number` says nothing, so the keys around it are read.
                    self.in_key &= self.far || self.words == 0;
                    !(self.in_key && self.far)
                }
            };
            if !goes_on || symbol == EDGE {
                return false;
            }
            at = before;
        }
        at == 0 && !(self.in_key && self.far)
    }
}

/// The cues of a key or a column's header.
pub fn of_name(name: &[u8]) -> Cues {
    let mut reader = Reader::default();
    reader.read(name, name.len());
    reader.found
}

/// What surrounds the values of one text.
pub struct Context<'a> {
    text: &'a [u8],
    key: &'a [u8],
    table: Table,
}

impl<'a> Context<'a> {
    pub fn new(text: &'a [u8], key: &'a [u8], table: Table) -> Self {
        Self { text, key, table }
    }

    /// The cues of the value at `start`.
    pub fn cues(&mut self, start: usize) -> Cues {
        self.read(start, false)
    }

    /// As [`Context::cues`], but quicker, and only [`Cues::name`] can be asked of the result.
    pub fn label(&mut self, start: usize) -> Cues {
        self.read(start, true)
    }

    fn read(&mut self, start: usize, label_only: bool) -> Cues {
        if let Some(column) = self.table.column(self.text, start) {
            return column;
        }
        let mut reader = Reader {
            label_only,
            ..Reader::default()
        };
        if reader.read(self.text, start) {
            reader.read(self.key, self.key.len());
        }
        reader.found
    }
}
