//! The sizes and members of types, each read from DWARF when it is first needed.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;
use gimli::{AttributeValue, Operation};

use super::access::Result;
use super::entries::{Entry, EntryId, MAX_DEPTH};
use super::index::{Index, is_aggregate};

pub(super) const POINTER_SIZE: u64 = 8;

/// Identifies a [`Type`] within its [`Types`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct TypeId(u32);

impl TypeId {
    /// Stands for `void`, and for any type that cannot be read.
    pub(super) const VOID: Self = Self(0);
}

/// A type, with its typedefs and qualifiers removed.
pub(super) struct Type {
    pub name: String,
    pub size: u64,
    pub shape: Shape,
}

pub(super) enum Shape {
    /// Nothing is known of its contents.
    Opaque,
    Scalar,
    Pointer(Option<EntryId>),
    Array {
        element: TypeId,
        count: Option<u64>,
    },
    Aggregate(Aggregate),
}

/// A struct, class or union. The variants of a Rust enum are members that overlap.
#[derive(Default)]
pub(super) struct Aggregate {
    pub members: Vec<Member>,
    /// The type is a one-word wrapper from Rust's library, such as `NonNull`. Its members are not
    /// shown, since they would tell a reader nothing.
    pub is_wrapper: bool,
    /// What its pointer really points to. Rust's `Vec` declares a pointer to bytes.
    pub pointee: Option<EntryId>,
}

pub(super) struct Member {
    /// The member's name. A base class and an anonymous member have none.
    pub name: Option<Rc<str>>,
    pub offset: u64,
    /// For a bit field, the number of bytes that it touches.
    pub bit_field_size: Option<u64>,
    pub declared: Option<EntryId>,
}

/// The chain of parts that contain one byte, from the whole type down to a scalar.
pub(super) struct Route(pub Vec<Part>);
pub(super) type Routes = Rc<[Route]>;

#[derive(Clone)]
pub(super) struct Part {
    pub label: Label,
    pub ty: TypeId,
    /// The part's offset from the start of the whole type.
    pub offset: u64,
    pub size: u64,
}

/// How a part relates to the part that contains it.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Label {
    /// The whole type, a base class or an anonymous member.
    Nameless,
    Member(Rc<str>),
    Element(u64),
}

impl Route {
    pub(super) fn leaf(&self) -> &Part {
        &self.0[self.0.len() - 1]
    }

    /// The array elements on the way.
    pub(super) fn elements(&self) -> impl Iterator<Item = &Part> {
        let is_element = |part: &&Part| matches!(part.label, Label::Element(_));
        self.0.iter().filter(is_element)
    }
}

/// The types of one binary.
pub(super) struct Types {
    pub index: Index,
    all: RefCell<Vec<Rc<Type>>>,
    by_entry: RefCell<HashMap<EntryId, TypeId>>,
    pub(super) routes: RefCell<HashMap<(TypeId, u64), Routes>>,
}

impl Types {
    pub(super) fn new(index: Index) -> Self {
        let void = Type {
            name: "void".into(),
            size: 0,
            shape: Shape::Opaque,
        };
        Self {
            index,
            all: RefCell::new(vec![Rc::new(void)]),
            by_entry: RefCell::default(),
            routes: RefCell::default(),
        }
    }

    pub(super) fn get(&self, id: TypeId) -> Rc<Type> {
        self.all.borrow()[id.0 as usize].clone()
    }

    /// Each DWARF unit has its own copy of a type, so equal types are merged here.
    pub(super) fn are_same(&self, a: TypeId, b: TypeId) -> bool {
        let all = self.all.borrow();
        let [first, second] = [a, b].map(|id| &all[id.0 as usize]);
        a == b || (first.size, &first.name) == (second.size, &second.name)
    }

    pub(super) fn resolve(&self, entry: Option<EntryId>) -> TypeId {
        self.resolve_nested(entry, 0)
    }

    fn resolve_nested(&self, entry: Option<EntryId>, depth: usize) -> TypeId {
        let Some(entry) = entry.filter(|_| depth < MAX_DEPTH) else {
            return TypeId::VOID;
        };
        if let Some(&known) = self.by_entry.borrow().get(&entry) {
            return known;
        }
        // This placeholder ends the recursion if a damaged type contains itself.
        self.by_entry.borrow_mut().insert(entry, TypeId::VOID);
        let found = self.index.entries.get(entry);
        let id = found.and_then(|entry| self.read(&entry, depth + 1));
        let id = id.unwrap_or(TypeId::VOID);
        self.by_entry.borrow_mut().insert(entry, id);
        id
    }

    fn add(&self, name: String, size: u64, shape: Shape) -> Result<TypeId> {
        self.index.entries.spend(name.len())?;
        let mut all = self.all.borrow_mut();
        all.push(Rc::new(Type { name, size, shape }));
        Ok(TypeId(all.len() as u32 - 1))
    }

    fn read(&self, entry: &Entry, depth: usize) -> Result<TypeId> {
        let inner = entry.reference(gimli::DW_AT_type);
        let resolve = |entry| self.resolve_nested(entry, depth);
        let size = entry.number(gimli::DW_AT_byte_size);
        let name = || self.index.qualified_name(entry);
        if let Some(definition) = entry.reference(gimli::DW_AT_signature) {
            return Ok(resolve(Some(definition)));
        }
        match entry.tag() {
            gimli::DW_TAG_typedef => match entry.follow(gimli::DW_AT_type) {
                Some(it) if is_nameless_aggregate(&it) => self.read_aggregate(&it, name()),
                _ => Ok(resolve(inner)),
            },
            gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type
            | gimli::DW_TAG_atomic_type => Ok(resolve(inner)),
            gimli::DW_TAG_pointer_type
            | gimli::DW_TAG_reference_type
            | gimli::DW_TAG_rvalue_reference_type => {
                let name = entry.name().unwrap_or_else(|| {
                    let pointee = &self.get(resolve(inner)).name;
                    format!(
                        "{pointee}{}*",
                        if pointee.ends_with('*') { "" } else { " " }
                    )
                });
                self.add(name, size.unwrap_or(POINTER_SIZE), Shape::Pointer(inner))
            }
            gimli::DW_TAG_array_type => self.read_array(entry, resolve(inner)),
            gimli::DW_TAG_subroutine_type => self.add("function".into(), 0, Shape::Opaque),
            tag if is_aggregate(tag) && entry.has(gimli::DW_AT_declaration) => {
                match self.definition_of(entry) {
                    Some(definition) => Ok(resolve(Some(definition))),
                    None => self.add(self.title(entry, name()), 0, Shape::Opaque),
                }
            }
            tag if is_aggregate(tag) => self.read_aggregate(entry, name()),
            _ => {
                let size = size.unwrap_or_else(|| self.get(resolve(inner)).size);
                let shape = if size == 0 {
                    Shape::Opaque
                } else {
                    Shape::Scalar
                };
                self.add(self.title(entry, name()), size, shape)
            }
        }
    }

    /// The name as C would declare it.
    fn title(&self, entry: &Entry, name: Option<String>) -> String {
        let keyword = match entry.tag() {
            _ if self.index.is_rust(entry) || name.is_some() && !entry.has(gimli::DW_AT_name) => "",
            gimli::DW_TAG_structure_type => "struct ",
            gimli::DW_TAG_class_type => "class ",
            gimli::DW_TAG_union_type => "union ",
            gimli::DW_TAG_enumeration_type => "enum ",
            _ => "",
        };
        format!("{keyword}{}", name.as_deref().unwrap_or("<anonymous>"))
    }

    /// Finds the definition of a type that this unit only declares. The other units must agree on
    /// its size.
    fn definition_of(&self, declaration: &Entry) -> Option<EntryId> {
        let name = self.index.qualified_name(declaration);
        let namesakes = self.index.definitions(&declaration.name()?).iter();
        let mut found = namesakes
            .filter_map(|&id| self.index.entries.get(id).ok())
            .filter(|entry| self.index.qualified_name(entry) == name);
        let first = found.next()?;
        let size = |entry: &Entry| entry.number(gimli::DW_AT_byte_size);
        let agree = found.all(|other| size(&other) == size(&first));
        agree.then(|| first.id())
    }

    fn read_array(&self, entry: &Entry, mut element: TypeId) -> Result<TypeId> {
        let mut counts = Vec::new();
        entry.walk(|child, _| {
            if child.tag() == gimli::DW_TAG_subrange_type && counts.len() < MAX_DEPTH {
                let by_bound = || child.number(gimli::DW_AT_upper_bound)?.checked_add(1);
                counts.push(child.number(gimli::DW_AT_count).or_else(by_bound));
            }
            Ok(())
        })?;
        for count in counts.into_iter().rev() {
            let Type { name, size, .. } = &*self.get(element);
            let size = size.saturating_mul(count.unwrap_or(0));
            element = self.add(format!("{name}[]"), size, Shape::Array { element, count })?;
        }
        Ok(element)
    }

    fn read_aggregate(&self, entry: &Entry, name: Option<String>) -> Result<TypeId> {
        let size = entry.number(gimli::DW_AT_byte_size).unwrap_or(0);
        let name = self.title(entry, name);
        let is_in = |prefixes: &[&str]| {
            self.index.is_rust(entry) && prefixes.iter().any(|it| name.starts_with(it))
        };
        let mut aggregate = Aggregate {
            is_wrapper: size <= POINTER_SIZE && is_in(&["core::", "alloc::", "std::"]),
            ..Aggregate::default()
        };
        // Entries below this depth belong to a nested type or a method.
        let mut own_depth = 1;
        let mut parameter = None;
        entry.walk(|child, depth| {
            if depth > own_depth {
                return Ok(());
            }
            own_depth = depth;
            match child.tag() {
                gimli::DW_TAG_variant_part | gimli::DW_TAG_variant => own_depth += 1,
                gimli::DW_TAG_member | gimli::DW_TAG_inheritance => {
                    aggregate.members.extend(read_member(child, depth > 1));
                }
                gimli::DW_TAG_template_type_parameter => {
                    parameter = parameter.or(child.declared_type());
                }
                _ => {}
            }
            Ok(())
        })?;
        aggregate.pointee = parameter.filter(|_| is_in(&["alloc::raw_vec::RawVec<"]));
        // libstdc++'s container nodes declare their element as a plain array of bytes.
        if parameter.is_some() && name.starts_with("struct __gnu_cxx::__aligned_") {
            aggregate.members = vec![Member {
                name: None,
                offset: 0,
                bit_field_size: None,
                declared: parameter,
            }];
        }
        self.add(name, size, Shape::Aggregate(aggregate))
    }
}

fn is_nameless_aggregate(entry: &Entry) -> bool {
    is_aggregate(entry.tag()) && !entry.has(gimli::DW_AT_name) && entry.has(gimli::DW_AT_byte_size)
}

/// `None` for what has no fixed place in the type: a static member or a virtual base.
fn read_member(entry: &Entry, is_in_enum: bool) -> Option<Member> {
    if entry.has(gimli::DW_AT_declaration) {
        return None;
    }
    let offset = match entry.value(gimli::DW_AT_data_member_location) {
        None => 0,
        Some(AttributeValue::Exprloc(it)) => match it.operations(entry.unit.encoding()).next() {
            Ok(Some(Operation::PlusConstant { value })) => value,
            _ => return None,
        },
        Some(value) => value.udata_value()?,
    };
    let (offset, bit_field_size) = match entry.number(gimli::DW_AT_bit_size) {
        None => (offset, None),
        Some(bits) => {
            let first = first_bit(entry, offset, bits)?;
            (first / 8, Some((first % 8).checked_add(bits)?.div_ceil(8)))
        }
    };
    let tag = is_in_enum.then(|| "<tag>".into());
    Some(Member {
        name: entry.name().or(tag).map(Rc::from),
        offset,
        bit_field_size,
        declared: entry.reference(gimli::DW_AT_type),
    })
}

/// Before DWARF 5, compilers count from the most significant bit of the word at `offset`.
fn first_bit(field: &Entry, offset: u64, bits: u64) -> Option<u64> {
    field.number(gimli::DW_AT_data_bit_offset).or_else(|| {
        let word_end = offset.checked_add(field.number(gimli::DW_AT_byte_size)?)?;
        let above = field.value(gimli::DW_AT_bit_offset)?.sdata_value()?;
        (word_end.checked_mul(8)?.checked_sub_signed(above)?).checked_sub(bits)
    })
}
