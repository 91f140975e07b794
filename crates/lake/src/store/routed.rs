//! The warehouse, and beside it the tables that a REST catalog keeps elsewhere or gives credentials for.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::SystemTime;

use bytes::Bytes;
use itertools::Itertools;

use super::bucket::{Bucket, Connection, Location};
use super::cache::DiskCache;
use super::locations::{self, TableLocation, TableLocations, is_kept_by_service};
use super::{NewFiles, Store, Upload, Version, below, outside};
use crate::Result;

/// In the warehouse: ziplake's own files of the tables in S3 Tables. That service would delete them as unreferenced, and
/// cannot list them. No namespace has a dot in its name.
const OWN_FILES: &str = "s3-tables.d";

type OpenCache = dyn Fn() -> Result<Option<DiskCache>> + Send + Sync;

pub struct Routed {
    warehouse: Arc<dyn Store>,
    locations: Arc<TableLocations>,
    /// By the path of their location.
    buckets: Mutex<HashMap<String, Arc<dyn Store>>>,
    open_cache: Box<OpenCache>,
    /// What all of those share, once there is one.
    shared: OnceLock<Result<(Connection, Option<DiskCache>)>>,
}

/// Where a path leads.
struct Route {
    store: Arc<dyn Store>,
    path: String,
    /// Whether only the catalog's service can list and delete there.
    is_kept_by_service: bool,
}

impl Routed {
    pub fn new(
        warehouse: Arc<dyn Store>,
        locations: Arc<TableLocations>,
        open_cache: impl Fn() -> Result<Option<DiskCache>> + Send + Sync + 'static,
    ) -> Routed {
        let (buckets, shared) = Default::default();
        Routed { warehouse, locations, buckets, open_cache: Box::new(open_cache), shared }
    }

    fn buckets(&self) -> MutexGuard<'_, HashMap<String, Arc<dyn Store>>> {
        self.buckets.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A path's location and its canonical form, unless the warehouse's own store serves it.
    fn locate(&self, path: &str) -> Result<Option<(Arc<TableLocation>, String)>> {
        let Some(path) = locations::canonical(path) else { return Ok(None) };
        let Some(location) = self.locations.around(&path) else { return Ok(None) };
        if location.access().vended.is_none() && self.warehouse.canonical(&path).is_ok() {
            return Ok(None);
        }
        match path == location.path || below(&location.path, &path).is_some() {
            true => Ok(Some((location, path))),
            false => Err(outside(self.root(), &path)),
        }
    }

    fn bucket(&self, location: &Arc<TableLocation>) -> Result<Arc<dyn Store>> {
        if let Some(bucket) = self.buckets().get(&location.path) {
            return Ok(bucket.clone());
        }
        let shared = self.shared.get_or_init(|| Ok((Connection::new()?, (self.open_cache)()?)));
        let (connection, cache) = shared.as_ref().map_err(Clone::clone)?;
        let whole_bucket = Location::parse(&location.path.split('/').take(3).join("/"))?;
        let bucket = Bucket::through(&connection.for_table(location.clone()), whole_bucket, cache.clone())?;
        Ok(self.buckets().entry(location.path.clone()).or_insert(Arc::new(bucket)).clone())
    }

    fn route(&self, path: &str) -> Result<Route> {
        let in_warehouse = |path| Route { store: self.warehouse.clone(), path, is_kept_by_service: false };
        let Some((location, path)) = self.locate(path)? else { return Ok(in_warehouse(path.to_owned())) };
        let is_kept_by_service = is_kept_by_service(&location.path);
        if is_kept_by_service && path[location.path.len()..].starts_with("/_") {
            return Ok(in_warehouse(self.among_own_files(&path)));
        }
        Ok(Route { store: self.bucket(&location)?, path, is_kept_by_service })
    }

    fn among_own_files(&self, path: &str) -> String {
        format!("{}/{OWN_FILES}/{}", self.root(), path.trim_start_matches("s3://"))
    }

    /// The reverse, for a listing.
    fn as_tables_file(&self, path: String) -> String {
        let own = path.strip_prefix(self.root()).and_then(|rest| below(&format!("/{OWN_FILES}"), rest));
        own.map(|rest| format!("s3://{rest}")).unwrap_or(path)
    }

    /// Gives each store its share of the items, under the paths that they have there.
    fn share_out<T>(
        &self,
        items: impl IntoIterator<Item = (String, T)>,
        work: impl Fn(&Route, Vec<(String, T)>) -> Result<()>,
    ) -> Result<()> {
        let mut shares: Vec<(Route, Vec<_>)> = Vec::new();
        for (path, item) in items {
            let route = self.route(&path)?;
            match shares.iter_mut().find(|(known, _)| Arc::ptr_eq(&known.store, &route.store)) {
                Some((_, share)) => share.push((route.path, item)),
                None => {
                    let share = vec![(route.path.clone(), item)];
                    shares.push((route, share));
                }
            }
        }
        shares.into_iter().try_for_each(|(route, share)| work(&route, share))
    }

    fn share_out_paths(&self, paths: &[String], work: impl Fn(&dyn Store, &[String]) -> Result<()>) -> Result<()> {
        self.share_out(paths.iter().map(|path| (path.clone(), ())), |route, share| match route.is_kept_by_service {
            true => Ok(()),
            false => work(&*route.store, &share.into_iter().map(|(path, ())| path).collect_vec()),
        })
    }

    fn with<T>(&self, path: &str, work: impl FnOnce(&dyn Store, &str) -> Result<T>) -> Result<T> {
        self.route(path).and_then(|route| work(&*route.store, &route.path))
    }

    /// For a table's folder, and for that of ziplake's own files if those lie apart.
    fn with_each_folder(&self, folder: &str, work: impl Fn(&dyn Store, &str)) {
        let Ok(route) = self.route(folder) else { return };
        work(&*route.store, &route.path);
        if route.is_kept_by_service {
            work(&*self.warehouse, &self.among_own_files(&route.path));
        }
    }

    /// As [`Routed::with`], for listing and deleting.
    fn unless_kept<T: Default>(&self, path: &str, work: impl FnOnce(&dyn Store, &str) -> Result<T>) -> Result<T> {
        let route = self.route(path)?;
        if route.is_kept_by_service { Ok(T::default()) } else { work(&*route.store, &route.path) }
    }
}

impl Store for Routed {
    fn root(&self) -> &str {
        self.warehouse.root()
    }

    fn is_remote(&self) -> bool {
        self.warehouse.is_remote() || !self.locations.is_empty()
    }

    fn canonical(&self, path: &str) -> Result<String> {
        self.locate(path)?.map_or_else(|| self.warehouse.canonical(path), |(_, path)| Ok(path))
    }

    fn relative(&self, path: &str) -> Result<String> {
        let outside = self.locate(path)?.filter(|(_, path)| self.warehouse.canonical(path).is_err());
        let Some((location, path)) = outside else { return self.warehouse.relative(path) };
        let table = location.table();
        Ok(format!("/{}/{}{}", table.namespace(), table.table(), &path[location.path.len()..]))
    }

    fn read(&self, path: &str) -> Result<Bytes> {
        self.with(path, |store, path| store.read(path))
    }

    fn read_ranges(&self, path: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.with(path, |store, path| store.read_ranges(path, ranges))
    }

    fn version(&self, path: &str) -> Result<Version> {
        self.with(path, |store, path| store.version(path))
    }

    fn read_version(&self, path: &str, version: &Version, range: Range<u64>) -> Result<Bytes> {
        self.with(path, |store, path| store.read_version(path, version, range))
    }

    fn bytes_read(&self) -> u64 {
        self.warehouse.bytes_read() + self.buckets().values().map(|bucket| bucket.bytes_read()).sum::<u64>()
    }

    fn write(&self, files: NewFiles) -> Result<()> {
        self.share_out(files, |route, files| route.store.write(files))
    }

    fn put(&self, path: &str, bytes: Bytes) -> Result<()> {
        self.with(path, |store, path| store.put(path, bytes))
    }

    fn put_if_absent(&self, path: &str, bytes: Bytes) -> Result<()> {
        self.with(path, |store, path| store.put_if_absent(path, bytes))
    }

    fn upload(&self, path: &str) -> Result<Box<dyn Upload>> {
        self.with(path, |store, path| store.upload(path))
    }

    fn settle(&self, paths: &[String]) -> Result<()> {
        self.share_out_paths(paths, |store, paths| store.settle(paths))
    }

    fn delete(&self, path: &str) -> Result<()> {
        self.unless_kept(path, |store, path| store.delete(path))
    }

    fn delete_all(&self, paths: &[String]) -> Result<()> {
        self.share_out_paths(paths, |store, paths| store.delete_all(paths))
    }

    fn discard(&self, paths: &[String]) -> Result<()> {
        self.share_out_paths(paths, |store, paths| store.discard(paths))
    }

    fn delete_folder(&self, folder: &str) -> Result<()> {
        match self.locate(folder)? {
            Some((location, path)) if is_kept_by_service(&location.path) => {
                self.forget(folder);
                self.warehouse.delete_folder(&self.among_own_files(&path))
            }
            _ => self.with(folder, |store, folder| store.delete_folder(folder)),
        }
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let listed = self.unless_kept(folder, |store, folder| store.list(folder))?;
        Ok(listed.into_iter().map(|path| self.as_tables_file(path)).collect())
    }

    fn list_dated(&self, folder: &str) -> Result<Vec<(String, SystemTime)>> {
        let listed = self.unless_kept(folder, |store, folder| store.list_dated(folder))?;
        Ok(listed.into_iter().map(|(path, written)| (self.as_tables_file(path), written)).collect())
    }

    fn forget(&self, folder: &str) {
        self.with_each_folder(folder, |store, folder| store.forget(folder));
    }

    fn forget_once(&self, folder: &str, erasure: &str) {
        self.with_each_folder(folder, |store, folder| store.forget_once(folder, erasure));
    }
}
