//! Follows a path as the kernel does, and lists every directory and symbolic link on the way.

use std::fs::{self, FileType};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The kernel gives `ELOOP` after so many.
const MAX_LINKS: usize = 40;

#[derive(Clone, PartialEq)]
pub struct Inode {
    /// Only its last component can be a symbolic link.
    pub path: PathBuf,
    /// The numbers of the device and of the inode.
    pub id: (u64, u64),
    pub file_type: FileType,
    /// It has no name any more, and only a bind mount leads to it.
    pub is_deleted: bool,
}

#[derive(Default, PartialEq)]
pub struct PathWalk {
    /// The directories and links in the order in which they were passed, and then the file.
    pub inodes: Vec<Inode>,
    /// The last directory in which a name was looked up.
    pub directory: Option<Inode>,
    /// That name: the file's, or the first that is missing.
    pub name: PathBuf,
}

impl Inode {
    fn at(path: PathBuf) -> Option<Inode> {
        let metadata = fs::symlink_metadata(&path).ok()?;
        let (id, file_type) = ((metadata.dev(), metadata.ino()), metadata.file_type());
        Some(Inode { path, id, file_type, is_deleted: metadata.nlink() == 0 })
    }
}

impl PathWalk {
    /// Goes as far as the path leads.
    pub fn of(path: &Path) -> PathWalk {
        let reversed = |path: &Path| Vec::from_iter(path.iter().rev().map(PathBuf::from));
        // `join` leaves an absolute path as it is, so the first component is `/` or `.`.
        let mut remaining = reversed(&Path::new(".").join(path));
        let (mut walk, mut directory, mut links) = (PathWalk::default(), None::<Inode>, 0);
        while let Some(name) = remaining.pop() {
            let path = directory.as_ref().map_or(name.clone(), |parent| parent.path.join(&name));
            (walk.directory, walk.name) = (directory.clone(), name);
            let Some(inode) = Inode::at(path) else { break };
            walk.inodes.push(inode.clone());
            match fs::read_link(&inode.path) {
                Ok(target) if links < MAX_LINKS => {
                    links += 1;
                    remaining.extend(reversed(&target));
                }
                _ if inode.file_type.is_dir() => directory = Some(inode),
                _ => break,
            }
        }
        walk
    }
}
